"""The three Python callbacks through which every dataset runs its passes.

A graph holds only a token, never data or a feeder. TensorFlow 2.15 keeps each callback for the
life of the process, so anything that a callback referred to would never be freed.
"""

import atexit
import secrets
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tffeed.run.feed import POLL_SECONDS, Pass
from tffeed.structure import Array


@dataclass(eq=False)
class Opener:
    """What a dataset's token stands for, for as long as something holds this object."""

    open: Callable[[], Pass[list[Array]]]
    nothing: list[Array]  # A block of no rows: it lets TensorFlow cancel while we wait.
    token: int = field(default_factory=lambda: secrets.randbits(62))
    error: BaseException | None = None

    def __post_init__(self) -> None:
        _openers[self.token] = self


@dataclass(eq=False)
class _Running:
    opener: Opener
    blocks: Pass[list[Array]]
    error: BaseException | None = None
    busy: bool = False


_openers: "weakref.WeakValueDictionary[int, Opener]" = weakref.WeakValueDictionary()
_running: dict[int, _Running] = {}
_exiting = False


def open_pass(token: Array) -> np.int64:
    if (opener := _openers.get(int(token))) is None or _exiting:
        raise RuntimeError(
            "This dataset's source is gone. It works only in the process that made it, and there "
            "only while its feeder or the dataset itself is kept in a variable."
        )
    handle = secrets.randbits(62)
    _running[handle] = _Running(opener, opener.open())
    return np.int64(handle)


def next_block(handle: Array) -> list[Array]:
    running = _running[int(handle)]
    if running.error:
        raise running.error  # A generator that has failed would look like the end of the data.
    if _exiting:
        raise StopIteration
    running.busy = True
    try:
        return next(running.blocks) or running.opener.nothing
    except StopIteration:
        raise
    except BaseException as error:
        running.error = running.opener.error = error
        raise
    finally:
        running.busy = False


def close_pass(handle: Array) -> np.int64:
    if running := _running.pop(int(handle), None):
        running.blocks.close()
    return np.int64(0)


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
