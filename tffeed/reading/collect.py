"""Copy what a function returns into columns, at once: it may reuse its buffers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tffeed.convert.cells import cell_kind, from_cells, kept, plain
from tffeed.core.column import Column
from tffeed.core.keys import Address, Array, is_dict, is_record

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]
Put = Callable[[int, Any], None]


OBJECT_BYTES = 56
_CHANGEABLE = {np.ndarray, np.memmap, list, dict}


class OtherStructure(Exception):
    """A result has other keys, or another number of parts, than the first."""


class Form(NamedTuple):
    """What the first rows of a column had in common."""

    cls: type
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def form_of(cells: Sequence[Any]) -> Form | None:
    """None unless all are numbers of one type, or arrays of them with one shape."""
    if not all(isinstance(cell, np.ndarray | np.generic | int | float) for cell in cells):
        return None
    form, *others = {Form(type(c), np.asarray(c).dtype, np.shape(c)) for c in cells}
    ordinary = form.cls is np.ndarray or not form.shape
    return form if ordinary and not others and form.dtype.kind in "biuf" else None


@dataclass
class Cells:
    """One column of results. Those that have its form are in `usual`, the rest in `others`."""

    usual: Array | None
    others: dict[int, Any] = field(default_factory=dict)

    def putter(self, form: Form | None, allocate: Allocate) -> Put:
        usual, others = self.usual, self.others

        def put_other(row: int, cell: Any) -> None:
            cell = plain(cell)
            if type(cell) is np.ndarray and cell.dtype.kind in "biuf":
                others[row] = allocate(cell.shape, cell.dtype)
                others[row][...] = cell
            else:
                others[row] = kept(cell)

        if form is None or usual is None:
            return put_other
        cls: Any = form.cls
        dtype, shape = form.dtype, form.shape

        def put_array(row: int, cell: Any) -> None:
            if type(cell) is not cls:
                cell = plain(cell)
            if type(cell) is cls and cell.shape == shape and cell.dtype == dtype:
                usual[row] = cell
            else:
                put_other(row, cell)

        def put_number(row: int, cell: Any) -> None:
            if type(cell) is not cls:
                cell = plain(cell)
            if type(cell) is cls and (cls is not int or -(2**63) <= cell < 2**63):
                usual[row] = cell
            else:
                put_other(row, cell)

        return put_array if shape else put_number

    def column(self, rows: Array | None = None) -> Column:
        """Those rows, or all."""
        usual, others = self.usual, self.others
        if usual is not None and not others:
            return Column(usual if rows is None else usual[rows])
        count = len(others if usual is None else usual)
        picks = range(count) if rows is None else rows.tolist()
        return from_cells(
            [others[at] if usual is None or at in others else usual[at] for at in picks]
        )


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


def unshared(cell: Any) -> Any:
    """An argument that a function may change in place, as it could in another process."""
    if isinstance(cell, np.ndarray):
        return cell.copy()
    if type(cell) is list:
        flat = set(map(type, cell)).isdisjoint(_CHANGEABLE)
        return list(cell) if flat else list(map(unshared, cell))
    return {key: unshared(own) for key, own in cell.items()} if type(cell) is dict else cell


def putter(structure: Any, put_leaf: Callable[[Address], Put]) -> Put:
    """Takes a result apart. Built once, since walking the structure for each row is slow."""
    if isinstance(structure, Leaf):
        return put_leaf(structure.address)
    if structure is None:
        return lambda row, value: None
    children = parts_of(structure) or {}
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


def getter(structure: Any, columns: Mapping[Address, list[Any]]) -> Callable[[int], Any]:
    """Puts an argument together."""
    if isinstance(structure, Leaf):
        return columns[structure.address].__getitem__
    gets = [(key, getter(child, columns)) for key, child in (parts_of(structure) or {}).items()]
    if structure is None:
        return lambda row: None
    if isinstance(structure, tuple):
        return lambda row: tuple([get(row) for _, get in gets])
    return lambda row: {key: get(row) for key, get in gets}


def outline(value: Any) -> str:
    if (parts := parts_of(value)) is None:
        return "None" if value is None else "a single value"
    return f"a tuple of {len(parts)}" if isinstance(value, tuple) else f"the keys {list(parts)}"
