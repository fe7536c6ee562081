"""Leaves in forms that can be cut by row."""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from tffeed.convert.leaves import is_sparse
from tffeed.core.errors import DataError
from tffeed.core.keys import KeyPath, describe, flatten


def addressable(leaves: Mapping[KeyPath, Any]) -> dict[KeyPath, Any]:
    """The same leaves in forms that can be cut by row, with lists of records as dicts."""
    ready: dict[KeyPath, Any] = {}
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


def _unzip(path: KeyPath, records: list[Any]) -> dict[KeyPath, list[Any]]:
    columns: dict[KeyPath, list[Any]] = {at: [] for at in flatten(records[0], path)}
    for row, record in enumerate(records):
        cells = flatten(record, path)
        if cells.keys() != columns.keys():
            raise DataError(other_keys(row, cells, columns))
        for at, cell in cells.items():
            columns[at].append(cell)
    return columns


def other_keys(row: int, found: Collection[KeyPath], expected: Collection[KeyPath]) -> str:
    """The message for a row whose structure differs from the first row's."""
    lacks = ", ".join(describe(path) for path in expected if path not in found)
    adds = ", ".join(describe(path) for path in found if path not in expected)
    differences = filter(None, [lacks and f"lacks {lacks}", adds and f"has {adds}"])
    return (
        f"Unlike the first row, row {row} {' and '.join(differences)}. "
        "Give every row the same keys and structure."
    )
