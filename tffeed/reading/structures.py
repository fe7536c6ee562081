"""The dicts and tuples that a user's function takes and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tffeed.convert.cells import cell_kind, kept
from tffeed.core.keys import Address, is_dict, is_record

Get = Callable[[int], Any]  # Gives a row's value.
Put = Callable[[int, Any], None]  # Keeps a row's value.

OBJECT_BYTES = 56


class OtherStructure(Exception):
    """A result has other keys, or another number of parts, than the first."""


@dataclass(frozen=True)
class Leaf:
    """Stands for a column in a structure of dicts and tuples."""

    address: Address


def parts_of(value: Any) -> Mapping[Any, Any] | None:
    """What a dict, tuple or record holds, and None for any other value."""
    if is_dict(value):
        return value  # type: ignore[no-any-return]
    if is_record(value):
        return {name: value[name] for name in value.dtype.names}
    return dict(enumerate(value)) if isinstance(value, tuple) else None


def snapshot(value: Any) -> Any:
    """A result in plain dicts, tuples and arrays that no later call can change."""
    if (parts := parts_of(value)) is None:
        return kept(value)
    copies = {key: snapshot(part) for key, part in parts.items()}
    return tuple(copies.values()) if isinstance(value, tuple) else copies


def size_of(cell: Any) -> int:
    """Roughly, but alike on every machine, since it decides a shuffle buffer and so the order."""
    if isinstance(cell, str | bytes):
        return OBJECT_BYTES + len(cell)
    if isinstance(cell, list) and cell:
        return OBJECT_BYTES + len(cell) * size_of(cell[0])
    if parts := parts_of(cell):
        return OBJECT_BYTES + sum(map(size_of, parts.values()))
    return OBJECT_BYTES + (np.asarray(cell).nbytes if cell_kind(cell) == "list" else 0)


def discard(row: int, value: Any) -> None:
    """The `Put` of a result that is not wanted."""


def putter(structure: Any, put_leaf: Callable[[Address], Put]) -> Put:
    """Takes a result apart. Built once, since walking the structure for each row is slow."""
    if isinstance(structure, Leaf):
        return put_leaf(structure.address)
    if (children := parts_of(structure)) is None:
        return discard
    puts = [(key, putter(child, put_leaf)) for key, child in children.items()]
    cls, size, keys = type(structure), len(puts), children.keys()

    def put(row: int, value: Any) -> None:
        if type(value) is not cls or (len(value) != size if cls is tuple else value.keys() != keys):
            parts = parts_of(value)
            if parts is None or parts.keys() != keys:
                raise OtherStructure(f"{outline(value)} where the first gave {outline(structure)}")
            value = parts
        for key, put_part in puts:
            put_part(row, value[key])

    return put


def getter(structure: Any, columns: Mapping[Address, list[Any]]) -> Get:
    """Puts an argument together."""
    if isinstance(structure, Leaf):
        return columns[structure.address].__getitem__
    if (children := parts_of(structure)) is None:
        return lambda row: None
    gets = [(key, getter(child, columns)) for key, child in children.items()]
    if isinstance(structure, tuple):
        return lambda row: tuple([get(row) for _, get in gets])
    return lambda row: {key: get(row) for key, get in gets}


def outline(value: Any) -> str:
    if (parts := parts_of(value)) is None:
        return "None" if value is None else "a single value"
    return f"a tuple of {len(parts)}" if isinstance(value, tuple) else f"the keys {list(parts)}"
