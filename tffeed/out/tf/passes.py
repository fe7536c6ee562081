"""The Python callbacks through which every dataset runs its passes.

A graph holds only a token, never data or a feeder. TensorFlow 2.15 keeps each callback for the
life of the process, so anything that a callback referred to would never be freed.
"""

import atexit
import secrets
import time
import weakref
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tffeed.core.buffers import aligned
from tffeed.core.keys import Array
from tffeed.core.machine import POLL_SECONDS
from tffeed.run.passes import Pass

_MOST_REPEATS = 16  # Of a failed pass's error.


class Opener(ABC):
    """What a dataset's token stands for, for as long as something holds this object."""

    def __init__(self, nothing: list[Array]) -> None:
        self.nothing = nothing  # A block of no rows: it lets TensorFlow cancel while we wait.
        self.token = secrets.randbits(62)
        self.error: BaseException | None = None
        _openers[self.token] = self

    @abstractmethod
    def open(self) -> Pass[list[Array]]: ...


@dataclass(eq=False)
class _Running:
    opener: Opener
    blocks: Pass[list[Array]]
    error: BaseException | None = None
    busy: bool = False
    served: int = 0


_openers: "weakref.WeakValueDictionary[int, Opener]" = weakref.WeakValueDictionary()
_running: dict[int, _Running] = {}
_exiting = False


def open_pass(token: int) -> Array:
    """A new pass's handle. The pass is closed when this array is freed."""
    key, handle = secrets.randbits(62), aligned(8).view(np.int64).reshape(())
    handle[...] = key
    if (opener := _openers.get(token)) and not _exiting:
        _running[key] = _Running(opener, opener.open())
        weakref.finalize(handle, _close_pass, key).atexit = False
    return handle


def next_block(number: Array, handle: Array) -> list[Array]:
    running = _running.get(int(handle))
    if _has_failed(running) and number >= (running.served if running else 0) + _MOST_REPEATS:
        raise StopIteration  # Something swallows the error. The graph goes on to cancel.
    # Raised here, for each request: after an error in open_pass, the data would look finished.
    if running is None:
        raise RuntimeError(
            "This dataset's source is gone. It works only in the process that made it, and there "
            "only while its feeder or the dataset itself is kept in a variable."
        )
    if running.error:
        raise running.error  # A generator that has failed would look like the end of the data.
    if _exiting:
        raise StopIteration
    running.busy = True
    try:
        if number != running.served:
            raise RuntimeError(
                "This iterator was restored from a checkpoint, which does not hold its place in "
                'the data. Save the step instead, and resume with dataset("train", start_step=).'
            )
        running.served += 1
        return next(running.blocks) or running.opener.nothing
    except StopIteration:
        raise
    except BaseException as error:
        running.error = running.opener.error = error
        raise
    finally:
        running.busy = False


def end_unless_failed(handle: Array) -> bool:
    if not _has_failed(_running.get(int(handle))):
        raise StopIteration
    return True


def _has_failed(running: _Running | None) -> bool:
    return running is None or running.error is not None


def _close_pass(key: int) -> None:
    _running.pop(key).blocks.close()


@atexit.register
def _stop_callbacks() -> None:
    """A TensorFlow thread that asks for the GIL while the interpreter shuts down never returns."""
    global _exiting
    _exiting = True
    if _running:
        deadline = time.monotonic() + 2
        while any(each.busy for each in list(_running.values())) and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(2 * POLL_SECONDS)  # Their next call ends them.
