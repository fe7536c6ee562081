"""Steps hold items of similar length, and come in random order."""

import numpy as np

from tffeed.order.random import digest, permutation
from tffeed.order.samplers.base import EpochOrder, Facts
from tffeed.order.segments import Items, as_array

_BATCHES_PER_POOL = 512  # Sorting all rows at once would give the same batches in every epoch.


def bucket(base: EpochOrder, facts: Facts) -> EpochOrder:
    lengths, stride, seed = facts.lengths(), facts.stride, facts.seed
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
