"""Keras counts the batches of a fit's first epoch, and silently cuts later epochs to that."""

import weakref
from contextlib import closing
from typing import Any, TypeVar

from tffeed.core.errors import DataError
from tffeed.out.tf.guards.callers import counting_fit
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
        # Other loops may well read a stream that grows.
        fit = counting_fit(request.mode == "train") if may_grow else None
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
