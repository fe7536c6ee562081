"""Keras counts the batches of a fit's first epoch, and silently cuts later epochs to that."""

import sys
import weakref
from contextlib import closing
from types import FrameType
from typing import Any, TypeVar

from tffeed.core.errors import DataError
from tffeed.run.passes import Pass
from tffeed.run.request import Request

T = TypeVar("T", bound=tuple[Any, ...])  # A block's cut comes first.


class Growth:
    """Fails where a fit would drop the last rows of a stream without a length."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._first_lengths: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def watch(self, blocks: Pass[T]) -> Pass[T]:
        request = self._request
        may_grow = request.mode != "predict" and not request.one_shot and request.length() is None
        fit = _counting_fit(request.mode == "train") if may_grow else None
        most = None if fit is None else self._first_lengths.get(fit)
        count, last = 0, []
        with closing(blocks):
            for block in blocks:
                count += block[0].batches if block else 0
                if most is not None and count > most:
                    raise DataError(
                        f"The stream has grown past the {most} batches of its first epoch, where "
                        "Keras stops. Use dataset(..., epochs=None) with steps_per_epoch or "
                        "validation_steps, or feeder.cache()."
                    )
                if block and count == most:  # Keras will not ask for more, so look first.
                    last.append(block)
                else:
                    yield block
        if fit is not None:
            self._first_lengths.setdefault(fit, count)
        yield from last


def _counting_fit(training: bool) -> Any:
    """What stands for the running fit, if it was not told its steps.

    Keras tells a dataset nothing, and other loops may well read a stream that grows.
    """
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame:
            library = frame.f_globals.get("__name__", "").partition(".")[0]
            if frame.f_code.co_name == "fit" and library in ("keras", "tf_keras"):
                given = frame.f_locals
                steps = given.get("steps_per_epoch" if training else "validation_steps")
                is_fed = training or given.get("validation_data") is not None
                callbacks = given.get("callbacks")  # Each fit makes its own CallbackList.
                if steps is None and is_fed and hasattr(callbacks, "on_epoch_begin"):
                    return callbacks
            frame = frame.f_back
    return None
