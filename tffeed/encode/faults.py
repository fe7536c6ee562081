"""Checks say which values are wrong; the encoder adds the column's name and the row's number."""

import reprlib
from typing import Any

import numpy as np

from tffeed.errors import Fault
from tffeed.sources.column import Column
from tffeed.structure import Array


class Refusal(Exception):
    def __init__(self, problem: str, fix: str, n_rows: int, row: int, value: str) -> None:
        self.fault = Fault("", problem, fix, n_rows, row, value)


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
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return str(value) if isinstance(value, np.number | np.bool_ | np.datetime64) else _REPR(value)


_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60
_REPR = _short.repr
