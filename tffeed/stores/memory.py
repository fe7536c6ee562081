"""The arrays, memmaps, lists and frames that the user holds.

They are checked once, and then only the rows that are taken are cast.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tffeed.convert.leaves import check_aligned, n_rows, read_columns, require_rows
from tffeed.convert.numpy import is_mapped
from tffeed.core.column import LONG_TEXT_BYTES, Column, Positions, owned
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, of_role
from tffeed.core.machine import can_spare
from tffeed.core.tallies import count_values
from tffeed.encode.columns.faults import origin_of, slices
from tffeed.stores.base import Access
from tffeed.stores.raw import RawStore

_MOST_DENSE_BYTES = 64 << 20  # Sparse columns are not made dense beyond this.
_WIDE_FRAME = 128


class MemoryStore(RawStore):
    access, complete = Access.ANY_ROW, True

    def _open(self) -> None:
        if not self.inherits and self.options.pad_value is None:
            _refuse_ambiguous_list(
                self.options.x, [self.leaves[at] for at in of_role(self.leaves, "y")]
            )
        self._open_by_position()
        self._raw: dict[Address, Column] = {}
        self._n_rows = check_aligned(self.leaves)
        require_rows(self._n_rows)

    def _begin(self) -> None:
        self.sample(self.encoder.addresses(list(self.fields)))  # If it was given its encoder.
        resident = [
            path
            for path in self.fields
            if not any(is_mapped(self._raw[at].values) for at in self.encoder.addresses([path]))
        ]
        self._admitted = self.encoder.admit(resident, self._raw, 0)
        self._encoded = {path: self._encode(path) for path in resident if self._worth_keeping(path)}

    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]:
        self._raw |= read_columns(self.leaves, [at for at in addresses if at not in self._raw])
        return {address: self._raw[address] for address in addresses}

    def tally(self, address: Address) -> Counter[Any]:
        return count_values(self.whole_column(address))

    @property
    def n_rows(self) -> int:
        return self._n_rows

    def row_bytes(self, path: KeyPath) -> int:
        field, size = self.fields[path], super().row_bytes(path)
        if field.columns or field.ragged or field.kind == "text":
            return size
        given = self._first_column(path).values.dtype.itemsize  # It is cast after the gather.
        return max(size, int(given) * math.prod(field.fixed_shape))

    def take(self, paths: Sequence[KeyPath], rows: Positions) -> dict[KeyPath, Column]:
        return {path: self._take(path, rows) for path in paths}

    def is_in_memory(self, path: KeyPath) -> bool:
        return path in self._admitted and not self._admitted[path][0].sparse

    def lengths(self, path: KeyPath) -> Array:
        return self._first_column(path).ragged().lengths

    def _first_column(self, path: KeyPath) -> Column:
        return self._raw[self.encoder.bindings[path].addresses[0]]

    def _take(self, path: KeyPath, rows: Positions) -> Column:
        if path in self._encoded:
            return owned(self._encoded[path].take(rows), self._encoded[path])
        if path not in self._admitted:  # Files are checked as they are read.
            raw = {at: self._raw[at] for at in self.encoder.addresses([path])}
            taken = {at: column.take(rows) for at, column in raw.items()}
            encoded = self.encoder.encode([path], taken, origin_of(rows))[path]
            return owned(encoded, next(iter(raw.values())))
        columns = self._admitted[path]
        if isinstance(rows, slice) or not _scattered(columns):
            return owned(self.encoder.cast(path, columns, rows), columns[0])
        # Each cell is a cache miss, and those cost a third as much in ascending order.
        order = rows.argsort()
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return self.encoder.cast(path, columns, rows[order]).take(back)

    def _worth_keeping(self, path: KeyPath) -> bool:
        field, columns = self.fields[path], self._admitted[path]
        if field.is_small:
            return True
        if field.is_dear and not any(column.sparse for column in columns):
            return can_spare(self.n_rows * super().row_bytes(path))
        # Gathering from many columns misses the CPU's cache once per value, so they are packed.
        size = len(columns) * columns[0].values.size * field.numpy_dtype.itemsize
        sparse = any(column.sparse for column in columns)
        return _scattered(columns) and (
            size <= _MOST_DENSE_BYTES or (not sparse and can_spare(size))
        )

    def _encode(self, path: KeyPath) -> Column:
        field, columns = self.fields[path], self._admitted[path]
        if field.kind == "text" or field.ragged:
            column = self.encoder.cast(path, columns)
            words = column.words
            is_long = words is not None and words.nbytes > LONG_TEXT_BYTES * len(words)
            return column.with_strings() if is_long and can_spare(words.nbytes) else column
        out = np.empty((self.n_rows, *field.fixed_shape), field.numpy_dtype)
        for rows in slices(self.n_rows, sum(column.row_bytes for column in columns[:_WIDE_FRAME])):
            out[rows] = self.encoder.cast(path, columns, rows).values
        return Column(out)


def _scattered(columns: list[Column]) -> bool:
    """Whether a row's values lie apart in memory."""
    return len(columns) > 1 or not (columns[0].sparse or columns[0].values.flags.c_contiguous)


def _refuse_ambiguous_list(x: Any, labels: list[Any]) -> None:
    if not isinstance(x, list) or not x:
        return
    if not all(isinstance(row, np.ndarray) and row.ndim and len(row) == len(x[0]) for row in x):
        return
    if not any(hasattr(leaf, "__len__") and n_rows(("y",), leaf) == len(x) for leaf in labels):
        raise DataError(
            f"x is a list of {len(x)} equally long arrays, which could be {len(x)} rows or, as in "
            f"Keras, {len(x)} inputs. Pass a tuple for several inputs, or np.stack(x) for rows."
        )
