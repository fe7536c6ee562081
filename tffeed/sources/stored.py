"""HDF5 and Zarr arrays, read in whole storage chunks."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tffeed.sources.base import SAMPLE_ROWS, ChunkedSource, T, Work
from tffeed.sources.column import Column
from tffeed.sources.leaves import (
    Layout,
    by_leaf,
    check_aligned,
    cut,
    is_stored,
    layout_of,
    read_columns,
)
from tffeed.sources.memory import require_rows
from tffeed.structure import Array, Path

_READ_BYTES = 1 << 20  # Smaller reads cost more in calls than in data.
_READS_PER_BUFFER = 16  # Larger reads would leave little to mix.


class StoredSource(ChunkedSource):
    def __init__(self, leaves: Mapping[Path, Any], buffer_rows: Callable[[int], int]) -> None:
        self._leaves = leaves
        n_rows = check_aligned(leaves)
        require_rows(n_rows)
        stored = [leaf for leaf in leaves.values() if is_stored(leaf)]
        self._edges = np.append(np.arange(0, n_rows, _rows_per_read(stored, buffer_rows)), n_rows)

    @property
    def layout(self) -> Layout:
        return layout_of(self._leaves)

    @property
    def edges(self) -> Array:
        return self._edges

    def sample(self, addresses: Sequence[Path], labels: Collection[Path]) -> dict[Path, Column]:
        return self._columns(addresses, 0, min(SAMPLE_ROWS, int(self._edges[1])))

    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Path],
        deliver: Callable[[int, T], None],
    ) -> None:
        for chunk, work in jobs.items():
            start, stop = self._edges[chunk : chunk + 2].tolist()
            deliver(chunk, work(self._columns(addresses, start, stop), start))

    def _columns(self, addresses: Sequence[Path], start: int, stop: int) -> dict[Path, Column]:
        paths = by_leaf(self._leaves, addresses)
        return read_columns({at: cut(self._leaves[at], start, stop) for at in paths}, addresses)


def _rows_per_read(arrays: list[Any], buffer_rows: Callable[[int], int]) -> int:
    sizes = [max(1, math.prod(array.shape[1:]) * array.dtype.itemsize) for array in arrays]
    most = max(1, buffer_rows(sum(sizes)) // _READS_PER_BUFFER)
    # The array with the most bytes per row sets the edges; the others' chunks count if they fit.
    heaviest_first = sorted(zip(sizes, arrays, strict=True), key=lambda pair: -pair[0])
    unit, *others = [int((array.chunks or (1,))[0]) for _, array in heaviest_first]
    for rows in others:
        if math.lcm(unit, rows) <= most:
            unit = math.lcm(unit, rows)
    wanted = min(most, max([_READ_BYTES // sum(sizes), *others]))
    return unit * max(1, wanted // unit)
