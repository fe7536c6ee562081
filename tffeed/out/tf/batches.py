"""NumPy batches that have been through the hooks, which run in the graph."""

from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

import tensorflow as tf

from tffeed.core.keys import ROLES, map_leaves
from tffeed.out.batch import Batch, places_of
from tffeed.out.tf.elements import by_role, elements
from tffeed.out.tf.options import inherited, untuned
from tffeed.out.tf.weights import lining_up
from tffeed.run.request import Request


def hooked_batches(request: Request) -> Generator[Batch, None, None]:
    dataset, sender = elements(request, lining_up(by_role))
    dataset = dataset.with_options(inherited(request).merge(untuned()))
    sent = sender.sent = deque()

    def batches() -> Generator[Batch, None, None]:
        places: Iterator[Any] = iter(())
        try:
            for tensors in dataset:
                if not (place := next(places, None)):
                    places = zip(*places_of(*sent.popleft()), strict=True)
                    place = next(places)
                yield Batch(*(map_leaves(_to_numpy, tensors.get(role)) for role in ROLES), *place)
        except tf.errors.OpError:
            if sender.error:
                raise sender.error from None  # As it was raised, not as TensorFlow rewraps it.
            raise

    return batches()


def _to_numpy(leaf: Any) -> Any:
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf
