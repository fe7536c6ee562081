"""Data that can be read at any row: arrays, memmaps, lists and frames."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from tffeed.errors import DataError
from tffeed.sources.base import Source, count_values
from tffeed.sources.column import Column
from tffeed.sources.leaves import (
    Layout,
    check_aligned,
    is_in_memory,
    is_sparse,
    layout_of,
    n_rows,
    read_columns,
)
from tffeed.structure import Path, describe, flatten


class MemorySource(Source):
    complete = True

    def __init__(self, leaves: Mapping[Path, Any]) -> None:
        self._leaves = leaves
        self._columns: dict[Path, Column] = {}
        self.n_rows = check_aligned(leaves)
        require_rows(self.n_rows)

    @property
    def layout(self) -> Layout:
        return layout_of(self._leaves)

    def sample(
        self, addresses: Sequence[Path], labels: Collection[Path] = ()
    ) -> dict[Path, Column]:
        new = [address for address in addresses if address not in self._columns]
        self._columns |= read_columns(self._leaves, new)
        return {address: self._columns[address] for address in addresses}

    def tally(self, address: Path) -> Counter[Any]:
        return count_values(self.sample([address])[address])


def require_rows(count: int) -> None:
    if not count:
        raise DataError(
            "The data is empty: x has no rows. Check the step that loads or filters it."
        )


def addressable(leaves: Mapping[Path, Any]) -> dict[Path, Any]:
    """The same leaves in forms that can be cut by row, with lists of records as dicts."""
    ready: dict[Path, Any] = {}
    for path, leaf in leaves.items():
        if isinstance(leaf, list) and leaf and isinstance(leaf[0], Mapping):
            ready |= _unzip(path, leaf)
        elif is_sparse(leaf) and leaf.ndim == 2:
            ready[path] = leaf.tocsr()
        elif hasattr(leaf, "__arrow_c_stream__") and not hasattr(leaf, "__getitem__"):
            ready[path] = pa.table(leaf)
        else:
            ready[path] = leaf
    return ready


def check_in_memory(path: Path, leaf: Any) -> None:
    if is_in_memory(leaf) or isinstance(leaf, int | float | str | bytes | None):
        n_rows(path, leaf)
    else:
        raise TypeError(
            f"{describe(path)} is a {type(leaf).__name__}, which this feeder cannot read. Use "
            "DataFeeder for arrays, lists and frames, StreamingDataFeeder for iterators and "
            "functions, DaskDataFeeder for dask collections, or make_feeder to have it chosen."
        )


def _unzip(path: Path, records: list[Any]) -> dict[Path, list[Any]]:
    columns: dict[Path, list[Any]] = {at: [] for at in flatten(records[0], path)}
    for row, record in enumerate(records):
        cells = flatten(record, path)
        if cells.keys() != columns.keys():
            raise DataError(other_keys(row, cells, columns))
        for at, cell in cells.items():
            columns[at].append(cell)
    return columns


def other_keys(row: int, found: Collection[Path], expected: Collection[Path]) -> str:
    """The message for a row whose structure differs from the first row's."""
    lacks = ", ".join(describe(path) for path in expected if path not in found)
    adds = ", ".join(describe(path) for path in found if path not in expected)
    differences = filter(None, [lacks and f"lacks {lacks}", adds and f"has {adds}"])
    return (
        f"Unlike the first row, row {row} {' and '.join(differences)}. "
        "Give every row the same keys and structure."
    )
