"""Keras counts the batches of a fit's first epoch, and silently cuts later epochs to that."""

import sys
import weakref
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from types import FrameType
from typing import Any

from tffeed.errors import DataError
from tffeed.run.blocks import Block
from tffeed.run.feed import Feed, Pass


def refusing_growth(feed: Feed, training: bool) -> Feed:
    """The feed of a stream without a length, which fails where a fit would drop its last rows."""
    first_lengths: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def open_pass(convert: Callable[[Block], Any]) -> Pass[Any]:
        fit = _counting_fit(training)
        most = None if fit is None else first_lengths.get(fit)
        count, last = 0, []
        with closing(feed.open(lambda block: (block.cut.batches, convert(block)))) as blocks:
            for block in blocks:
                count += block[0] if block else 0
                if most is not None and count > most:
                    raise DataError(
                        f"The stream has grown past the {most} batches of its first epoch, where "
                        "Keras stops. Use dataset(..., epochs=None) with steps_per_epoch or "
                        "validation_steps, or feeder.cache()."
                    )
                if block and count == most:  # Keras will not ask for more, so look first.
                    last.append(block[1])
                else:
                    yield block and block[1]
        if fit is not None:
            first_lengths.setdefault(fit, count)
        yield from last

    return replace(feed, open=open_pass)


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
