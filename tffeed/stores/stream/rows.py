"""Pack the items of a stream that gives single rows."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tffeed.convert.cells import as_objects, cell_kind, from_cells, kept
from tffeed.convert.copies import may_change
from tffeed.convert.kinds import is_a
from tffeed.convert.leaves import Verbatim, column_labels
from tffeed.convert.records import other_keys
from tffeed.core.buffers import empty
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, flatten, is_record
from tffeed.stores.stream.items import ChunkPacker, Packer, Parcel
from tffeed.stores.stream.stream import ENDED, Stream


def make_packer(stream: Stream, first: Any) -> Packer:
    values = flatten(first, ("x",)).values()
    frames = any(column_labels(value) is not None for value in values)
    return (ChunkPacker if stream.chunked or frames else RowPacker)(stream, first)


class Numeric(NamedTuple):
    """A leaf whose first cell was a number, or an array of them."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def pack(self, cells: list[Any]) -> bytes | list[Any]:
        """As bytes if all cells are like the first. The others come wrapped in a tuple."""
        try:
            if self.shape:
                return b"".join(cells)
            return struct.pack(f"{len(cells)}{self.dtype.char}", *cells)
        except (TypeError, struct.error):
            own = (self.array(cell)[0] if type(cell) is bytes else cell for cell in cells)
            return [cell[0] if type(cell) is tuple else cell for cell in own]

    def array(self, packed: bytes | Array) -> Array:
        return np.frombuffer(packed, self.dtype).reshape(-1, *self.shape)


def _numeric(cell: Any) -> Numeric | None:
    if type(cell) is np.ndarray and cell.dtype.kind in "biufc" and cell.ndim and cell.size:
        return Numeric(cell.dtype, cell.shape)
    if type(cell) in (int, float) or isinstance(cell, np.number):
        dtype = np.dtype(np.int64 if type(cell) is int else type(cell))
        return Numeric(dtype, ()) if dtype.char in "bBhHiIlLqQfd" else None
    return None


class RowPacker(Packer):
    """Rows are read into one flat list of cells, and sorted by leaf while they are still warm."""

    merges = True

    def __init__(self, stream: Stream, first: Any) -> None:
        super().__init__(stream, first)
        cells = self.leaves(first, 0)
        self.layout = dict.fromkeys(cells)
        self._forms = {path: _numeric(cell) for path, cell in cells.items()}
        self.width = len(cells)
        self._loop = _compile_loop(first, list(self._forms.values()))

    def pack(self, items: Iterator[Any], halt: list[bool], start: int, into: list[Any]) -> None:
        self._loop(items, halt, start, into, self._cells)

    def parcel(self, start: int, packed: list[Any]) -> Parcel:
        leaves = {}
        for place, (path, form) in enumerate(self._forms.items()):
            cells = packed[place :: self.width]
            leaves[path] = form.pack(cells) if form else cells
        return Parcel(start, len(packed) // self.width, leaves)

    def unpack(
        self, parcels: Sequence[Parcel], addresses: Iterable[Address]
    ) -> dict[Address, Column]:
        return {at: self._column(at, [parcel.leaves[at] for parcel in parcels]) for at in addresses}

    def _column(self, path: KeyPath, parts: list[Any]) -> Column:
        if form := self._forms[path]:
            if set(map(type, parts)) == {bytes}:
                return Column(form.array(_joined(parts)))
            parts = [form.array(part) if type(part) is bytes else part for part in parts]
        convert = as_objects if isinstance(path, Verbatim) else from_cells
        return convert(list(chain.from_iterable(parts)))

    def _cells(self, item: Any, row: int) -> list[Any]:
        """The cells of an item that the loop does not recognise."""
        leaves = self.leaves(item, row)
        if leaves.keys() != self.layout.keys():
            raise DataError(other_keys(row, leaves, self.layout))
        return [
            (_kept(leaves[at]),) if form else _kept(leaves[at]) for at, form in self._forms.items()
        ]


def _joined(parts: list[bytes]) -> Array:
    """In a buffer that TensorFlow adopts, and without letting go of the GIL for each part."""
    joined, at = empty((sum(map(len, parts)),), np.dtype(np.uint8)), 0
    memory = joined.data
    for part in parts:
        memory[at : (at := at + len(part))] = part
    return joined


def _kept(cell: Any) -> Any:
    if cell is ENDED:
        raise LookupError  # Sends the loop to its fallback, which says what ended.
    return kept(cell)


def _by_name(cell: Any, names: Any, row: int) -> Any:
    """A row of a frame, as `iterrows` gives it, in the order of the first such row."""
    if is_a(cell, "pandas", "Series") and not cell.index.equals(names):
        if len(cell) != len(names) or set(cell.index) != set(names):
            raise DataError(
                other_keys(row, [("x", n) for n in cell.index], [("x", n) for n in names])
            )
        cell = cell[names]
    return _kept(cell)


def _compile_loop(first: Any, forms: list[Numeric | None]) -> Callable[..., None]:
    """The reading loop, written out for the first item's structure.

    It runs once per row, where walking the structure would take longer than all the rest. Keys
    and types reach the code as variables; no text from the data is ever compiled.
    """
    names: dict[str, Any] = {"kept": _kept, "by_name": _by_name}
    steps: list[str] = []
    cells: list[str] = []
    row = f"start + len(into) // {len(forms)}"

    def constant(value: Any) -> str:
        names[name := f"c{len(names)}"] = value
        return name

    def visit(value: Any, name: str) -> None:
        same = f"type({name}) is {constant(type(value))}"
        if is_record(value):
            steps.append("raise LookupError")  # The fallback takes it apart by name.
            cells.extend(["None"] * len(flatten(value, ())))
        elif isinstance(value, tuple | Mapping):
            parts = [f"{name}_{place}" for place in range(len(value))]
            if isinstance(value, Mapping):
                same += f" and len({name}) == {len(parts)}"
                if type(value) is not dict:  # It may invent keys.
                    same += f" and {name}.keys() == {constant(set(value))}"
                name = ", ".join(f"{name}[{constant(key)}]" for key in value) + ","
                value = value.values()
            steps.append(f"if not ({same}): raise LookupError")
            steps.append(f"try: {', '.join(parts)}, = {name}")
            steps.append("except ValueError: raise LookupError")
            for child, part in zip(value, parts, strict=True):
                visit(child, part)
        elif (form := forms[len(cells)]) and form.shape:
            dtype, shape = map(constant, form)
            same += f" and {name}.shape == {shape}"
            same += f" and ({name}.dtype is {dtype} or {name}.dtype == {dtype})"
            cells.append(f"{name}.tobytes() if {same} else (kept({name}),)")
        elif form:
            cells.append(f"{name} if {same} else (kept({name}),)")
        elif is_a(value, "pandas", "Series") and value.index.dtype.kind not in "iuM":
            cells.append(f"by_name({name}, {constant(value.index)}, {row})")
        elif cell_kind(value) == "list" or may_change(value.__class__):
            cells.append(f"kept({name})")
        else:
            cells.append(f"{name} if {same} else kept({name})")

    visit(first, "item")
    lines = [
        "def loop(items, halt, start, into, fallback):",
        "    for item in items:",
        "        try:",
        *(f"            {step}" for step in steps),
        f"            into += ({', '.join(cells)},)",
        "        except LookupError:",
        f"            into += fallback(item, {row})",
        "        if halt: break",
    ]
    exec("\n".join(lines), names)
    loop: Callable[..., None] = names["loop"]
    return loop
