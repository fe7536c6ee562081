"""A feed as a `tf.data.Dataset` for Keras, Estimator and custom loops."""

from typing import Any

import tensorflow as tf

from tffeed.run.feed import Feed
from tffeed.tf.bridge import Dataset
from tffeed.tf.elements import Arrange, elements
from tffeed.tf.hooks import Hooks
from tffeed.tf.length import among_workers, fits_in_graph, with_length
from tffeed.tf.options import inherited, untuned
from tffeed.tf.steps import Guarded, check_seed_is_shared
from tffeed.tf.weights import check_regression_axes, lining_up


class FeederDataset(Guarded):
    """Runs without tf.data's autotuner, which costs more than a small batch does.

    An option would spread to the steps that a user appends and slow those down, so it is set
    only where this very dataset is consumed.
    """

    def __init__(self, dataset: Dataset, feed: Feed, hooked: bool) -> None:
        self._length = None if fits_in_graph(feed) else feed.length
        self._untuned = dataset.with_options(untuned())
        super().__init__(dataset, feed, hooked)

    def __iter__(self) -> Any:
        self._check_caller()
        return iter(self._untuned)

    def reduce(self, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
        return self._untuned.reduce(initial_state, reduce_func, name)

    def cardinality(self) -> Any:
        # For lengths that cannot be built into the graph, such as the rest of a one-shot stream.
        length = self._length() if self._length else None
        return super().cardinality() if length is None else tf.constant(length, tf.int64)


def element(x: Any, y: Any, weight: Any) -> Any:
    """A batch as Keras takes it, which would read a bare tuple x as (x, y)."""
    if y is None:
        return (x,) if isinstance(x, tuple) else x
    return (x, y) if weight is None else (x, y, weight)


def make_dataset(feed: Feed, hooks: Hooks | None, arrange: Arrange = element) -> Dataset:
    if among_workers():
        check_seed_is_shared(feed)
    if hooks:
        dataset, _ = elements(feed, hooks, lining_up(arrange))
    else:
        dataset = with_length(elements(feed, None, arrange)[0], feed)
    if arrange is element:
        check_regression_axes(dataset.element_spec, feed.rows)
    return FeederDataset(dataset.with_options(inherited(feed)), feed, hooks is not None)
