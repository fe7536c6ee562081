"""What a task's rows gave. Each result is copied at once, since a function may reuse its buffer."""

import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tffeed.convert.cells import from_cells, kept, plain
from tffeed.core.column import Column
from tffeed.core.keys import Address, Array
from tffeed.reading.structures import OtherStructure, Put, size_of, snapshot

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]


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


@dataclass
class Failure:
    """Why a row could not be read."""

    error: BaseException
    summary: str

    @property
    def skippable(self) -> bool:
        """Whether the row is at fault, and not the function or the machine."""
        fatal = OtherStructure | MemoryError
        return isinstance(self.error, Exception) and not isinstance(self.error, fatal)

    def __reduce__(self) -> tuple[Any, ...]:
        """A traceback cannot be pickled, so it goes as text. Nor can every exception."""
        trace = "".join(traceback.format_exception(self.error))
        try:
            pickled = pickle.dumps(self.error)
        except Exception:
            pickled = b""
        return _arrived, (pickled, self.summary, trace)


def _arrived(pickled: bytes, summary: str, trace: str) -> Failure:
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = RuntimeError(summary)
    error.add_note(f"\nIn the worker:\n{trace}")
    return Failure(error, summary)


@dataclass
class Outcome:
    """The results for the first `size` rows of a task."""

    columns: dict[Address, Cells]
    failures: dict[int, Failure] = field(default_factory=dict)
    size: int = 0
    seconds: float = 0

    @property
    def nbytes(self) -> int:
        return sum(cells.usual.nbytes for cells in self.columns.values() if cells.usual is not None)

    @property
    def other_bytes(self) -> int:
        return sum(sum(map(size_of, cells.others.values())) for cells in self.columns.values())

    def part(self, rows: slice) -> "Outcome":
        """A blank outcome that writes its usual cells straight into some of these rows."""
        arrays = {address: cells.usual for address, cells in self.columns.items()}
        return Outcome(
            {at: Cells(None if own is None else own[rows]) for at, own in arrays.items()}
        )

    def absorb(self, part: "Outcome", start: int) -> None:
        """Take over the rest of what a `part` holds."""
        for address, cells in part.columns.items():
            self.columns[address].others |= {start + at: own for at, own in cells.others.items()}
        self.failures |= {start + at: failure for at, failure in part.failures.items()}
        self.size += part.size

    def copy_from(self, other: "Outcome") -> None:
        """From another process, whose memory the next task will overwrite."""
        self.failures, self.size, self.seconds = other.failures, other.size, other.seconds
        for address, cells in self.columns.items():
            theirs = other.columns[address]
            if cells.usual is not None and theirs.usual is not None:
                cells.usual[: self.size] = theirs.usual[: self.size]
            cells.others = {row: snapshot(cell) for row, cell in theirs.others.items()}
