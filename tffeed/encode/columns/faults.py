"""Checks say which values are wrong; `Faults` adds the column's name and the row's number."""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from tffeed.core.column import ALL, Column, Positions
from tffeed.core.errors import DataError, Fault, report
from tffeed.core.keys import Address, Array, describe

_SLICE_BYTES = 8 << 20  # Bounds the temporary arrays of a check.
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60

# Where some rows stand in the user's data: each row's number, or the first of consecutive ones.
Origin = Array | int


class Refusal(Exception):
    def __init__(self, problem: str, fix: str, n_rows: int, row: int, value: str) -> None:
        self.fault = Fault("", problem, fix, n_rows, row, value)


class Faults:
    """What is wrong with some rows, in all their columns."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self.found: list[Fault] = []

    def add(self, refusal: Refusal, address: Address, start: int = 0) -> Self:
        row = refusal.fault.row + start
        row = self._origin + row if isinstance(self._origin, int) else int(self._origin[row])
        self.found.append(refusal.fault._replace(where=describe(address), row=row))
        return self

    @contextmanager
    def at(self, address: Address, start: int = 0) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.add(refusal, address, start)

    def check(self, address: Address, column: Column, check: Callable[[Column], object]) -> None:
        small = column.values.size * 8 <= _SLICE_BYTES and not column.sparse
        for rows in [ALL] if small else slices(len(column), column.row_bytes):
            with self.at(address, rows.start):
                check(column if small else column.take(rows))

    def error(self) -> DataError:
        return report(self.found)


def origin_of(rows: Positions) -> Origin:
    return int(rows.start) if isinstance(rows, slice) else rows


def slices(n_rows: int, row_bytes: int) -> Iterator[slice]:
    step = max(1, _SLICE_BYTES // row_bytes)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def refuse(column: Column, wrong: Array, problem: str, fix: str) -> None:
    """Raise if any value is marked in `wrong`, which is shaped like `column.values`."""
    if not wrong.any():
        return
    rows = np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1))
    if column.offsets is not None:
        rows = np.unique(np.searchsorted(column.offsets, rows, side="right") - 1)
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    value: Any = column.values[first]
    if column.missing is not None and column.missing[first]:
        value = None
    elif column.words is not None:
        value = column.words[int(value)].as_py()
    raise Refusal(problem, fix, len(rows), int(rows[0]), show(value))


def show(value: Any) -> str:
    if isinstance(value, np.number | np.bool_ | np.datetime64):
        return str(value)
    return _SHORT.repr(value.tolist() if isinstance(value, np.ndarray) else value)
