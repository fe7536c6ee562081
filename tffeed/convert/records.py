"""Leaves in forms that can be cut by row."""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from tffeed.convert.kinds import is_lazy_table
from tffeed.convert.libraries import adapter_of
from tffeed.core.errors import DataError
from tffeed.core.keys import KeyPath, describe, flatten


def unwrapped(leaves: Mapping[KeyPath, Any]) -> dict[KeyPath, Any]:
    """The same leaves without the wrappers that only add names to them."""
    adapters = {path: adapter_of(leaf) for path, leaf in leaves.items()}
    for adapter in set(adapters.values()):
        adapter.check_together({at: leaves[at] for at, own in adapters.items() if own is adapter})
    return {path: adapters[path].unwrapped(leaf) for path, leaf in leaves.items()}


def addressable(leaves: Mapping[KeyPath, Any]) -> dict[KeyPath, Any]:
    """The same leaves in forms that can be cut by row, with records as dicts."""
    ready: dict[KeyPath, Any] = {}
    for path, leaf in unwrapped(leaves).items():
        if isinstance(leaf, list) and leaf and isinstance(leaf[0], Mapping):
            ready |= _unzip(path, leaf)
        elif fields := adapter_of(leaf).fields(leaf):
            ready |= addressable({(*path, name): own for name, own in fields.items()})
        elif _is_only_arrow_stream(leaf):
            ready[path] = pa.table(leaf)
        else:
            ready[path] = adapter_of(leaf).by_rows(leaf)
    return ready


def _is_only_arrow_stream(leaf: Any) -> bool:
    readable = hasattr(leaf, "__getitem__") or is_lazy_table(leaf)
    return hasattr(leaf, "__arrow_c_stream__") and not readable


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
