"""HDF5 and Zarr arrays, read in whole storage chunks."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tffeed.convert.kinds import is_a, is_stored
from tffeed.convert.leaves import (
    by_leaf,
    check_aligned,
    cut,
    n_rows,
    read_columns,
    require_rows,
    to_column,
)
from tffeed.core.column import SAMPLE_ROWS, Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, describe
from tffeed.core.options import Options
from tffeed.encode.plan import plan
from tffeed.stores.chunks import ChunkStore, T, Work

_READ_BYTES = 1 << 20  # Smaller reads cost more in calls than in data.
_READS_PER_BUFFER = 16  # Larger reads would leave little to mix.
_SPOTS = _ROWS_PER_SPOT = 8  # Where the size of rows that vary is measured.


class HDF5Store(ChunkStore):
    def _open(self) -> None:
        self._open_by_position(is_stored)
        leaves, buffer_rows = self.leaves, self.options.buffer_rows
        total = check_aligned(leaves)
        require_rows(total)
        stored = {path: leaf for path, leaf in leaves.items() if is_stored(leaf)}
        sizes = {at: max(1, math.prod(a.shape[1:]) * a.dtype.itemsize) for at, a in stored.items()}
        units = {path: _chunk_rows(leaf) for path, leaf in stored.items()}
        rows = _rows_per_read(sizes, units, buffer_rows)
        # A sample of each array whose rows vary in size.
        self._spots = {at: _spots(leaf) for at, leaf in stored.items() if leaf.dtype.hasobject}
        sizes |= {path: _row_bytes(sample) for path, sample in self._spots.items()}
        # Reads decide the seeded order, so the rows' true size counts only where it has to.
        if self._spots and min(rows, total) > buffer_rows(sum(sizes.values())):
            # An HDF5 chunk holds only references to such rows, so any part of it can be read.
            units |= {at: 1 for at in self._spots if is_a(stored[at], "h5py", "Dataset")}
            rows = _rows_per_read(sizes, units, buffer_rows)
        self._edges = np.append(np.arange(0, total, rows), total)

    def _begin(self) -> None:
        if not self.is_planned:  # At once: it reads little.
            self.encoder = plan(self, self.options, self._inherited)

    def must_reopen(self, options: Options, changes: Collection[str]) -> bool:
        return "shuffle_buffer" in changes or super().must_reopen(options, changes)

    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]:
        heads = self.columns(addresses, 0, min(SAMPLE_ROWS, int(self.edges[1])))
        varying = [at for at in addresses if by_leaf(self.leaves, [at]).keys() & self._spots.keys()]
        for address, spots in read_columns(self._spots, varying).items():
            if spots.row_bytes > 2 * heads[address].row_bytes:  # The first rows are not typical.
                heads[address] = spots
        return heads

    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Address],
        deliver: Callable[[int, T], None],
    ) -> None:
        for path in by_leaf(self.leaves, addresses):
            if (length := _current_length(path, self.leaves[path])) < self.edges[-1]:
                raise _shrunk(path, length, self.edges[-1])
        super().read(jobs, addresses, deliver)

    def columns(self, addresses: Sequence[Address], start: int, stop: int) -> dict[Address, Column]:
        parts = {at: cut(self.leaves[at], start, stop) for at in by_leaf(self.leaves, addresses)}
        for path, part in parts.items():
            if n_rows(path, part) != stop - start:
                raise _shrunk(path, n_rows(path, self.leaves[path]), self.edges[-1])
        return read_columns(parts, addresses)


def _chunk_rows(leaf: Any) -> int:
    try:
        return int((leaf.chunks or (1,))[0])
    except NotImplementedError:  # Zarr's rectilinear chunks. Reads need not keep to them.
        return int(max(leaf.read_chunk_sizes[0]))


def _shrunk(path: KeyPath, length: int, expected: int) -> DataError:
    return DataError(
        f"{describe(path)} has {length} rows, but it was counted to have {expected} when the "
        "feeder was made. Make a new feeder after resizing it."
    )


def _current_length(path: KeyPath, leaf: Any) -> int:
    if is_a(leaf, "zarr", "Array"):  # It remembers its shape, and fills in the rows that are gone.
        import zarr

        with suppress(OSError, ValueError):  # Not every store can be opened again.
            leaf = zarr.open_array(store=leaf.store, path=leaf.path, mode="r")
    return n_rows(path, leaf)


def _spots(leaf: Any) -> Array:
    """A few rows from all over an array."""
    starts = np.unique(np.linspace(0, leaf.shape[0] - 1, _SPOTS).astype(int)).tolist()
    return np.concatenate([leaf[start : start + _ROWS_PER_SPOT].copy() for start in starts])


def _row_bytes(rows: Array) -> int:
    fields = [rows[name] for name in rows.dtype.names or ()] or [rows]
    return sum(to_column(field).row_bytes for field in fields)


def _rows_per_read(
    sizes: Mapping[KeyPath, int], units: Mapping[KeyPath, int], buffer_rows: Callable[[int], int]
) -> int:
    """From each array's bytes in a row, and rows in a chunk."""
    row_bytes = sum(sizes.values())
    most = max(1, buffer_rows(row_bytes) // _READS_PER_BUFFER)
    # The array with the most bytes per row sets the edges; the others' chunks count if they fit.
    unit, *others = [units[path] for path in sorted(sizes, key=lambda path: -sizes[path])]
    for rows in others:
        if math.lcm(unit, rows) <= most:
            unit = math.lcm(unit, rows)
    wanted = min(most, max([_READ_BYTES // row_bytes, *others]))
    return unit * max(1, wanted // unit)
