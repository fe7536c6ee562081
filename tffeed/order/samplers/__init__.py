"""Samplers decide the order of a training epoch, where any row can be read.

A sampler takes the order so far and the facts about the items, and returns another order. Each
is turned on by the option of its name, and they apply in the order of `SAMPLERS`.
"""

from collections.abc import Callable

from tffeed.order.samplers.balance import balance
from tffeed.order.samplers.base import EpochOrder, Facts
from tffeed.order.samplers.bucket import bucket
from tffeed.order.samplers.drawn import drawn

SAMPLERS: dict[str, Callable[[EpochOrder, Facts], EpochOrder]] = {
    "balance": balance,
    "bucket": bucket,
    "sampler": drawn,
}
