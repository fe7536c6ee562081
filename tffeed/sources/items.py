"""Copy a stream's items on receipt, and turn runs of them into columns."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tffeed.errors import DataError
from tffeed.sources.cells import cell_kind, from_cells, kind_of, plain
from tffeed.sources.column import Column
from tffeed.sources.leaves import (
    Layout,
    check_aligned,
    column_labels,
    layout_of,
    read_columns,
    to_column,
)
from tffeed.sources.memory import addressable, other_keys
from tffeed.sources.stream import ENDED, Stream
from tffeed.structure import ROLES, Path, describe, flatten


class Parcel(NamedTuple):
    """Consecutive rows as they were received."""

    start: int
    size: int
    content: Any


class Packer(ABC):
    """Knows the structure of a stream's items from its first one."""

    layout: Layout
    merges = False

    def __init__(self, stream: Stream, first: Any) -> None:
        self._paths = stream.paths
        # Tuples from a lone iterator are (x, y) or (x, y, weight).
        self._labelled = isinstance(first, tuple) and self._paths == [("x",)]
        if self._labelled and not 1 <= len(first) <= len(ROLES):
            raise DataError(
                f"The stream gives tuples of {len(first)} values, but a tuple is read as (x, y) or "
                "(x, y, weight). Yield a row's values as a list or a dict."
            )

    def leaves(self, item: Any, row: int) -> dict[Path, Any]:
        if self._labelled and isinstance(item, tuple) and len(item) <= len(ROLES):
            return dict(
                pair
                for role, own in zip(ROLES, item, strict=False)
                for pair in flatten(own, (role,)).items()
            )
        leaves: dict[Path, Any] = {}
        for path, own in zip(self._paths, item if self._paths[1:] else [item], strict=True):
            if own is ENDED:
                longer = next(
                    p for p, other in zip(self._paths, item, strict=True) if other is not ENDED
                )
                raise DataError(
                    f"{describe(path)} ended after {row} rows, but {describe(longer)} goes on. "
                    "Give them the same length: one row of each belongs together."
                )
            leaves |= flatten(own, path)
        return leaves

    @abstractmethod
    def pack(self, items: Iterator[Any], tickets: list[None], start: int, into: list[Any]) -> None:
        """Read items into `into`, at most one per ticket. Emptying `tickets` stops it early."""

    @abstractmethod
    def parcels(self, start: int, packed: list[Any]) -> list[Parcel]: ...

    @abstractmethod
    def unpack(self, parcels: Sequence[Parcel], addresses: Iterable[Path]) -> dict[Path, Column]:
        """The columns of one parcel, or of several consecutive ones if `merges`."""


def make_packer(stream: Stream, first: Any) -> Packer:
    values = flatten(first, ("x",)).values()
    frames = any(column_labels(value) is not None and value.shape for value in values)
    return (ChunkPacker if stream.chunked or frames else RowPacker)(stream, first)


class ChunkPacker(Packer):
    """For items that each hold many rows."""

    def __init__(self, stream: Stream, first: Any) -> None:
        super().__init__(stream, first)
        self.layout = layout_of(addressable(self.leaves(first, 0)))

    def pack(self, items: Iterator[Any], tickets: list[None], start: int, into: list[Any]) -> None:
        for item in islice(items, min(1, len(tickets))):
            leaves = self.leaves(item, start)
            if all(isinstance(leaf, list) and not leaf for leaf in leaves.values()):
                into.append(Parcel(start, 0, None))
                continue
            leaves = addressable(leaves)
            if leaves.keys() != self.layout.keys():
                raise DataError(other_keys(start, leaves, self.layout))
            size = check_aligned(leaves, start)
            into.append(Parcel(start, size, {at: _own_copy(leaf) for at, leaf in leaves.items()}))

    def parcels(self, start: int, packed: list[Any]) -> list[Parcel]:
        return packed

    def unpack(self, parcels: Sequence[Parcel], addresses: Iterable[Path]) -> dict[Path, Column]:
        [parcel] = parcels
        try:
            return read_columns(parcel.content, addresses)
        except DataError as error:
            raise DataError(f"In the chunk that starts at row {parcel.start}: {error}") from None


def _own_copy(leaf: Any) -> Any:
    of_objects = isinstance(leaf, np.ndarray) and leaf.dtype == object
    return to_column(leaf) if of_objects or isinstance(leaf, list) else copy.deepcopy(leaf)


class RowPacker(Packer):
    """For items that are single rows. They are packed as one flat list of cells.

    An array like the first row's is kept as its bytes, the cheapest copy there is. Any other
    mutable value is kept as a copy, wrapped so that it cannot be mistaken for those.
    """

    merges = True

    def __init__(self, stream: Stream, first: Any) -> None:
        super().__init__(stream, first)
        cells = self.leaves(first, 0)
        self.layout = dict.fromkeys(cells)
        self._arrays = {
            path: (cell.shape, cell.dtype)
            for path, cell in cells.items()
            if type(cell) is np.ndarray and cell.dtype.kind in "biufc" and cell.ndim and cell.size
        }
        self._loop = _compile_loop(first, list(cells), self._arrays, self._cells)

    def pack(self, items: Iterator[Any], tickets: list[None], start: int, into: list[Any]) -> None:
        self._loop(items, tickets, start, into)

    def parcels(self, start: int, packed: list[Any]) -> list[Parcel]:
        return [Parcel(start, len(packed) // len(self.layout), packed)] if packed else []

    def unpack(self, parcels: Sequence[Parcel], addresses: Iterable[Path]) -> dict[Path, Column]:
        cells: list[Any] = []
        for parcel in parcels:
            cells += parcel.content
        places = {path: place for place, path in enumerate(self.layout)}
        return {at: self._column(at, cells[places[at] :: len(places)]) for at in addresses}

    def _column(self, path: Path, cells: list[Any]) -> Column:
        if path not in self._arrays:
            return from_cells(cells)
        shape, dtype = self._arrays[path]
        try:
            values = np.frombuffer(bytearray().join(cells), dtype)
        except TypeError:
            return from_cells(
                [
                    c[0] if type(c) is tuple else np.frombuffer(c, dtype).reshape(shape)
                    for c in cells
                ]
            )
        return Column(values.reshape(len(cells), *shape))

    def _cells(self, item: Any, row: int) -> list[Any]:
        """The cells of an item that the loop does not recognise."""
        leaves = self.leaves(item, row)
        if leaves.keys() != self.layout.keys():
            raise DataError(other_keys(row, leaves, self.layout))
        return [
            (_kept(leaves[at]),) if at in self._arrays else _kept(leaves[at]) for at in self.layout
        ]


def _kept(cell: Any) -> Any:
    """A cell that no later change by the source can reach."""
    if isinstance(cell, list | tuple):
        nested = any(kind_of(cls) == "list" for cls in set(map(type, cell)))
        return list(map(_kept, cell)) if nested else list(cell)
    if cell is ENDED:
        raise LookupError  # Sends the loop to its fallback, which says what ended.
    if isinstance(cell, bytearray):
        return bytes(cell)
    cell = plain(cell)
    return cell.copy() if isinstance(cell, np.ndarray) else cell


def _compile_loop(
    first: Any,
    paths: list[Path],
    arrays: Mapping[Path, tuple[Any, Any]],
    fallback: Callable[[Any, int], list[Any]],
) -> Callable[..., None]:
    """The reading loop, written out for the first item's structure.

    It runs once per row, where walking the structure would take three times as long as all the
    rest. Keys and types reach the code as variables; no text from the data is ever compiled.
    """
    names: dict[str, Any] = {"kept": _kept, "ndarray": np.ndarray, "fallback": fallback}
    steps: list[str] = []
    cells: list[str] = []

    def constant(value: Any) -> str:
        names[name := f"c{len(names)}"] = value
        return name

    def visit(value: Any, name: str) -> None:
        if isinstance(value, tuple | Mapping):
            steps.append(f"if type({name}) is not {constant(type(value))}: raise LookupError")
            keys = list(value) if isinstance(value, Mapping) else range(len(value))
            steps.append(f"if len({name}) != {len(keys)}: raise LookupError")
            for place, key in enumerate(keys):
                steps.append(f"{name}_{place} = {name}[{constant(key)}]")
                visit(value[key], f"{name}_{place}")
        elif like := arrays.get(paths[len(cells)]):
            shape, dtype = map(constant, like)
            same = (
                f"type({name}) is ndarray and {name}.shape == {shape} and {name}.dtype == {dtype}"
            )
            cells.append(f"{name}.tobytes() if {same} else (kept({name}),)")
        elif cell_kind(value) != "list" and not isinstance(value, bytearray):
            cells.append(f"{name} if type({name}) is {constant(type(value))} else kept({name})")
        else:
            cells.append(f"kept({name})")

    visit(first, "item")
    lines = [
        "def loop(items, tickets, start, into):",
        "    for _, item in zip(tickets, items):",
        "        try:",
        *(f"            {step}" for step in steps),
        f"            into += ({', '.join(cells)},)",
        "        except LookupError:",
        f"            into += fallback(item, start + len(into) // {len(cells)})",
    ]
    exec("\n".join(lines), names)
    loop: Callable[..., None] = names["loop"]
    return loop
