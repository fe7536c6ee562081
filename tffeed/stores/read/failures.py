"""What is said of a row that cannot be read."""

import reprlib
from os import PathLike
from typing import Any

from tffeed.core.errors import DataError
from tffeed.reading.outcome import Failure
from tffeed.reading.program import Task
from tffeed.reading.structures import OtherStructure

MOST_IN_A_ROW = 100

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 300


def message_of(task: Task, row: int, failure: Failure) -> str:
    index = int(task.index[row])
    cells = [own[row] for own in task.cells.values()]
    shown = ", ".join(_shown(cell) for cell in cells if type(cell) is not int or cell != index)
    where = f"Row {index} ({shown})" if shown else f"Row {index}"
    if isinstance(failure.error, OtherStructure):
        return f"{where} gives {failure.error}. Give every row the same keys and structure"
    return f"{where} cannot be read: {failure.summary.rstrip('.')}"


def error_of(task: Task, row: int, failure: Failure, advice: str) -> BaseException:
    if isinstance(failure.error, KeyboardInterrupt):
        return failure.error
    error = DataError(f"{message_of(task, row, failure)}. {advice * failure.skippable}".strip())
    error.__cause__ = failure.error
    return error


def _shown(cell: Any) -> str:
    return _brief.repr(str(cell) if isinstance(cell, PathLike) else cell)
