"""Copy the rows at some positions out of an array."""

from typing import Any

import numpy as np

from tffeed.core.buffers import empty
from tffeed.core.keys import Array

_RUNS_AT_ONCE = 512  # Few, so that they stay in the cache; for 500 or fewer NumPy keeps the GIL.
_SHORT_ROW_BYTES = 256  # Copying fewer bytes takes less time than finding them.


class Runs(np.ndarray[Any, Any]):
    """Positions that come in runs of `length` consecutive rows, each copied in one piece."""

    length = 1  # So it is for any array that is made from this one.

    @classmethod
    def of(cls, windows: Array) -> "Runs":
        runs, ends = windows.ravel().view(cls), windows[:, -1] - windows[:, 0]
        if (ends == windows.shape[1] - 1).all() and (windows[:, 1:] > windows[:, :-1]).all():
            runs.length = windows.shape[1]
        return runs


def gather(values: Any, rows: Array | slice) -> Any:
    """`values[rows]`, for positions that are in range."""
    if isinstance(rows, slice) or not isinstance(values, np.ndarray):
        return values[rows]
    if not (values.flags.c_contiguous and values.flags.aligned):
        return values[rows]  # np.take would first copy the whole array.
    out = empty((len(rows), *values.shape[1:]), values.dtype)
    are_short = 0 < values[:1].nbytes <= _SHORT_ROW_BYTES and not values.dtype.hasobject
    if isinstance(rows, Runs) and rows.length > 1 and are_short:
        _copy_runs(values, np.asarray(rows)[:: rows.length], rows.length, out)
        return out
    return values.take(rows, axis=0, out=out, mode="clip")  # Other modes buffer `out`.


def _copy_runs(values: Array, starts: Array, length: int, out: Array) -> None:
    """Each run is one element of an array whose elements overlap."""
    row_bytes = values[:1].nbytes
    run = np.dtype((np.void, length * row_bytes))
    runs = np.ndarray(len(values) - length + 1, run, values.view(np.uint8), 0, row_bytes)
    into = out.reshape(-1).view(np.uint8).view(run)
    for at in range(0, len(into), _RUNS_AT_ONCE):  # Indexing has no `out`.
        into[at : at + _RUNS_AT_ONCE] = runs[starts[at : at + _RUNS_AT_ONCE]]
