"""NumPy batches that have been through the hooks, which run in the graph."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tffeed.order.schedule import Cut
from tffeed.run.blocks import Batch, Block, places_of
from tffeed.run.feed import Feed, Pass
from tffeed.structure import ROLES, Array
from tffeed.tf.elements import by_role, elements
from tffeed.tf.hooks import Hooks
from tffeed.tf.options import inherited, untuned
from tffeed.tf.weights import lining_up


def hooked_batches(feed: Feed, hooks: Hooks) -> Generator[Batch, None, None]:
    sent: deque[tuple[Cut, Array]] = deque()  # What a Batch holds beside its tensors.

    def noting(convert: Callable[[Block], Any]) -> Pass[Any]:
        with closing(feed.open(lambda b: (convert(b), b.cut, b.positions))) as blocks:
            for block in blocks:
                if block:
                    sent.append(block[1:])
                yield block and block[0]

    dataset, opener = elements(replace(feed, open=noting), hooks, lining_up(by_role))
    dataset = dataset.with_options(inherited(feed).merge(untuned()))

    def batches() -> Generator[Batch, None, None]:
        places: Iterator[Any] = iter(())
        try:
            for tensors in dataset:
                if not (place := next(places, None)):
                    places = zip(*places_of(*sent.popleft()), strict=True)
                    place = next(places)
                yield Batch(*(_to_numpy(tensors.get(role)) for role in ROLES), *place)
        except tf.errors.OpError:
            if opener.error:
                raise opener.error from None  # As it was raised, not as TensorFlow rewraps it.
            raise

    return batches()


def _to_numpy(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _to_numpy(child) for key, child in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map(_to_numpy, tree))
    return tree.numpy() if hasattr(tree, "numpy") else tree
