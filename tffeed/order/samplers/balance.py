"""The classes take turns, and each goes round its own items. Ignored labels never come."""

import numpy as np

from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.order.samplers.base import EpochOrder, Facts
from tffeed.order.segments import Items, as_array


def balance(base: EpochOrder, facts: Facts) -> EpochOrder:
    if (classes := facts.classes()) is None:
        return base
    items = as_array(base(-1))
    items = items[classes[items] >= 0]
    if not len(items):
        raise DataError("balance has no class to draw from: every label is ignored.")
    items = items[np.argsort(classes[items], kind="stable")]
    _, starts, counts = np.unique(classes[items], return_index=True, return_counts=True)

    def order(epoch: int) -> Items:
        draws: Array = epoch * facts.n + as_array(base(epoch))
        turn, which = draws // len(counts), draws % len(counts)
        drawn: Array = items[starts[which] + turn % counts[which]]
        return drawn

    return order
