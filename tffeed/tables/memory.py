"""A table over the arrays and frames that the user holds."""

import numpy as np

from tffeed.encode.encoder import Encoder, origin_of, slices
from tffeed.machine import memory
from tffeed.sources.column import Column, Positions
from tffeed.sources.memory import MemorySource
from tffeed.sources.numpy import is_mapped
from tffeed.structure import Array, Path
from tffeed.tables.base import Table, owned

# Gathering from many columns misses the CPU's cache once per value. Up to this size, packing
# them into rows once is worth the memory.
_MOST_PACKED_BYTES = 64 << 20
_WIDE_FRAME = 128  # From this many columns on, those misses would keep a model waiting.


class MemoryTable(Table):
    """Checks the user's arrays once, and then casts only the rows that are taken."""

    def __init__(self, source: MemorySource, encoder: Encoder) -> None:
        self.schema, self.fields, self.n_rows = encoder.schema, encoder.fields, source.n_rows
        self._encoder = encoder
        self._raw = source.sample(encoder.addresses(list(self.fields)))
        resident = [
            path
            for path in self.fields
            if not any(is_mapped(self._raw[at].values) for at in encoder.addresses([path]))
        ]
        self._admitted = encoder.admit(resident, self._raw, 0)
        self._encoded = {path: self._encode(path) for path in resident if self._worth_keeping(path)}

    def take(self, path: Path, rows: Positions) -> Column:
        if path in self._encoded:
            return owned(self._encoded[path].take(rows), self._encoded[path])
        if path not in self._admitted:  # Files are checked as they are read.
            raw = {at: self._raw[at] for at in self._encoder.addresses([path])}
            taken = {at: column.take(rows) for at, column in raw.items()}
            encoded = self._encoder.encode([path], taken, origin_of(rows))[path]
            return owned(encoded, next(iter(raw.values())))
        columns = self._admitted[path]
        if isinstance(rows, slice) or not _scattered(columns):
            return owned(self._encoder.cast(path, columns, rows), columns[0])
        # Each cell is a cache miss, and those cost a third as much in ascending order.
        order = rows.argsort()
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return self._encoder.cast(path, columns, rows[order]).take(back)

    def lengths(self, path: Path) -> Array:
        return self._raw[self._encoder.addresses([path])[0]].ragged().lengths

    def _worth_keeping(self, path: Path) -> bool:
        field, columns = self.fields[path], self._admitted[path]
        if field.kind == "text" or (field.n_classes and not field.shape):
            return True  # Only codes or ids are kept.
        wide = sum(not column.sparse for column in columns) >= _WIDE_FRAME
        most = memory() // 8 if wide else _MOST_PACKED_BYTES
        size = len(columns) * columns[0].values.size * field.numpy_dtype.itemsize
        return _scattered(columns) and size <= most

    def _encode(self, path: Path) -> Column:
        field, columns = self.fields[path], self._admitted[path]
        if field.kind == "text" or field.ragged:
            return self._encoder.cast(path, columns)
        out = np.empty((self.n_rows, *field.fixed_shape), field.numpy_dtype)
        for rows in slices(self.n_rows, sum(column.row_bytes for column in columns[:_WIDE_FRAME])):
            out[rows] = self._encoder.cast(path, columns, rows).values
        return Column(out)


def _scattered(columns: list[Column]) -> bool:
    """Whether a row's values lie apart in memory."""
    return len(columns) > 1 or not (columns[0].sparse or columns[0].values.flags.c_contiguous)
