"""The order of one epoch over a table that can be read at any row."""

from collections.abc import Callable

import numpy as np

from tffeed.order.random import digest, permutation
from tffeed.order.segments import Items, as_array
from tffeed.structure import Array

EpochOrder = Callable[[int], Items]

_BATCHES_PER_POOL = 512  # Sorting all rows at once would give the same batches in every epoch.


def plain(n: int, seed: int | None) -> EpochOrder:
    """Every item once: shuffled, or as given if there is no seed."""
    return lambda epoch: range(n) if seed is None else permutation(n, "epoch", seed, epoch)


def balanced(classes: Array, seed: int | None) -> EpochOrder:
    """The classes take turns, and each goes round its own items. Negative ones never come."""
    n = len(classes)
    items = as_array(plain(n, seed)(-1))
    items = items[classes[items] >= 0]
    items = items[np.argsort(classes[items], kind="stable")]
    _, starts, counts = np.unique(classes[items], return_index=True, return_counts=True)

    def order(epoch: int) -> Items:
        draws: Array = epoch * n + as_array(plain(n, seed)(epoch))
        turn, which = draws // len(counts), draws % len(counts)
        drawn: Array = items[starts[which] + turn % counts[which]]
        return drawn

    return order


def bucketed(base: EpochOrder, lengths: Array, stride: int, seed: int | None) -> EpochOrder:
    """The items of `base`, regrouped into steps of similar length that come in random order."""
    steps, rest = divmod(len(lengths), stride)
    pools = max(1, steps // _BATCHES_PER_POOL)
    pool_size = max(1, -(-steps // pools)) * stride
    lengths = lengths.astype(np.min_scalar_type(lengths.max()))  # Short ints sort by radix.

    def order(epoch: int) -> Items:
        parts = np.split(as_array(base(epoch)), np.arange(1, pools) * pool_size)
        parts = [part[np.argsort(lengths[part], kind="stable")] for part in parts]
        # The short step is a random stretch, so that discarding it favours no length.
        at = digest("rest", seed or 0, epoch) % (len(parts[-1]) - rest + 1)
        short = parts[-1][at : at + rest]
        parts[-1] = np.delete(parts[-1], slice(at, at + rest))
        full = np.concatenate(parts).reshape(steps, stride)
        if seed is not None:
            full = full[permutation(steps, "buckets", seed, epoch)]
        return np.concatenate([full.ravel(), short])

    return order
