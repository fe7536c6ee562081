"""What becomes of the rows that cannot be read: an error, a gap, or a row that stands in."""

import threading
import warnings

import numpy as np

from tffeed.core.keys import Array
from tffeed.reading.outcome import Failure
from tffeed.reading.program import Task
from tffeed.run.request import Request
from tffeed.stores.read.failures import MOST_IN_A_ROW, error_of, message_of

_recording = threading.Lock()


def skip(
    request: Request, errors: dict[int, str], task: Task, failures: dict[int, Failure], streak: int
) -> int:
    """Record a task's failures in `errors`, or raise the first that may not be skipped.

    `streak` counts the failures in a row just before the task. Returns those that it ends on.
    """
    for row, failure in sorted(failures.items()):
        if request.on_error == "raise" or not failure.skippable:
            advice = 'Mend or drop the row, or pass on_error="skip".'
            if request.recipe.options.on_error == "skip":
                advice = "It cannot be skipped, since its prediction would pass for a real one."
            raise error_of(task, row, failure, advice)
        _record(errors, int(task.index[row]), message_of(task, row, failure))
        streak = streak + 1 if row == 0 or row - 1 in failures else 1
        if streak >= MOST_IN_A_ROW:
            advice = f"That makes {streak} rows in a row, too many to skip."
            raise error_of(task, row, failure, advice)
    return streak if len(task) - 1 in failures else 0


def _record(errors: dict[int, str], position: int, message: str) -> None:
    with _recording:
        is_first, errors[position] = not errors, message
    if is_first:
        warnings.warn(f"{message}. It is skipped; feeder.errors lists all such rows.", stacklevel=1)


def stand_ins(bad: Array, batch_size: int) -> Array:
    """Which of the good rows goes in each place; one past their end in a batch that has none.

    Each gap gets the first good row of its batch, so that timing has no say in it.
    """
    picks = np.where(bad, np.count_nonzero(~bad), np.cumsum(~bad) - 1)
    firsts = np.minimum.reduceat(picks, np.arange(0, len(bad), batch_size))
    return np.where(bad, firsts.repeat(batch_size)[: len(bad)], picks)
