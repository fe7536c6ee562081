"""The order that the user's own function draws: the `sampler` option."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from tffeed.core.keys import Array
from tffeed.core.lazy import lazy
from tffeed.core.signatures import sampler_arguments
from tffeed.order.random import digest
from tffeed.order.samplers.base import EpochOrder, Facts

_calling = threading.RLock()  # Passes draw on threads of their own, which it may not expect.


def drawn(base: EpochOrder, facts: Facts) -> EpochOrder:
    return facts.drawn()


class Drawn:
    """An `EpochOrder` that checks what the function returns."""

    def __init__(self, sampler: Callable[..., Any], index: Array, seed: int) -> None:
        self._sampler, self._index, self._seed = sampler, index, seed

    @lazy
    def length(self) -> int:
        return len(self._draw(0))

    def __call__(self, epoch: int) -> Array:
        if len(items := self._draw(epoch)) != self.length:
            raise ValueError(
                f"sampler returned {len(items):,} positions for epoch {epoch}, but {self.length:,} "
                "for epoch 0. Return as many each time; repeats are allowed."
            )
        return items

    def require_repeatable(self, name: str) -> None:
        if not self._repeats:
            raise ValueError(
                f"{name} needs the same order whenever an epoch is drawn, but sampler returned "
                "two for epoch 0. Let it take rng, and draw only from that."
            )

    @lazy
    def _repeats(self) -> bool:
        return np.array_equal(self._draw(0), self._draw(0))

    def _draw(self, epoch: int) -> Array:
        rng = np.random.Generator(np.random.PCG64(digest("sampler", self._seed, epoch)))
        offered = {"rng": rng, "epoch": epoch, "index": self._index.copy()}
        arguments = {name: offered[name] for name in sampler_arguments(self._sampler)}
        with _calling:
            returned = self._sampler(**arguments)
            items = np.array(list(returned) if isinstance(returned, Iterator) else returned)
        return _checked(items, len(self._index), epoch)


def of_other_data(index: Array) -> NoReturn:
    """Stands in for a sampler in `with_data`, so that only training is refused."""
    raise ValueError(
        "This feeder inherited a sampler that was made for other rows. To train on these, set one "
        "with with_options(sampler=...), or None for the usual shuffle."
    )


def _checked(items: Array, n: int, epoch: int) -> Array:
    if not items.size:
        raise ValueError(f"sampler returned no position for epoch {epoch}. Return at least one.")
    if items.ndim != 1 or items.dtype.kind not in "iu":
        fix = "np.flatnonzero gives those of a mask" if items.dtype == bool else "ravel() flattens"
        got = f"{items.dtype} of shape {items.shape}" if items.ndim else repr(items.item())
        raise TypeError(f"sampler must return whole positions in one dimension, not {got}; {fix}.")
    if items.min() < 0 or items.max() >= n:
        raise ValueError(
            f"sampler returned {items[(items < 0) | (items >= n)][0]} for epoch {epoch}, but this "
            f"feeder's positions run from 0 to {n - 1}. Return positions in index, not its values."
        )
    return items.astype(np.int64, copy=False)
