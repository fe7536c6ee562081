"""NumPy batches that have been through the hooks, which run in the graph."""

from collections import deque
from collections.abc import Generator
from itertools import count
from typing import Any

import tensorflow as tf

from tffeed.core.keys import ROLES, map_leaves
from tffeed.out.batch import Batch, places_of
from tffeed.out.tf.elements import elements
from tffeed.out.tf.options import untuned
from tffeed.run.request import Request


def hooked_batches(request: Request) -> Generator[Batch, None, None]:
    dataset, sender = elements(request, _by_role)
    dataset = untuned(dataset, request)
    sent = sender.sent = deque()

    def batches() -> Generator[Batch, None, None]:
        places = (own for _ in count() for own in zip(*places_of(*sent.popleft()), strict=True))
        try:
            for tensors in dataset:
                yield Batch(*(map_leaves(_to_numpy, tensors.get(r)) for r in ROLES), *next(places))
        except tf.errors.OpError:
            if sender.error:
                raise sender.error from None  # As it was raised, not as TensorFlow rewraps it.
            raise

    return batches()


def _by_role(*batch: Any) -> dict[str, Any]:
    return {role: part for role, part in zip(ROLES, batch, strict=True) if part is not None}


def _to_numpy(leaf: Any) -> Any:
    return leaf.numpy() if hasattr(leaf, "numpy") else leaf
