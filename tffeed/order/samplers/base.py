"""What a sampler may know, and the order that it starts from."""

from collections.abc import Callable
from typing import Protocol

from tffeed.core.keys import Array
from tffeed.order.random import permutation
from tffeed.order.segments import Items

EpochOrder = Callable[[int], Items]  # The items of an epoch, from its number.


class Facts(Protocol):
    n: int
    seed: int | None  # None keeps the given order.
    stride: int  # The items in one step of all workers.

    def classes(self) -> Array | None:
        """Each item's class from 0, or -1 if it is ignored. None for new data without labels."""

    def lengths(self) -> Array:
        """Each item's length, summed over the fields whose rows vary."""

    def drawn(self) -> EpochOrder:
        """What the `sampler` option returns."""


def plain(n: int, seed: int | None) -> EpochOrder:
    """Every item once: shuffled, or as given if there is no seed."""
    return lambda epoch: range(n) if seed is None else permutation(n, "epoch", seed, epoch)
