"""A request as a `tf.data.Dataset` for Keras, Estimator and custom loops."""

from typing import Any

import tensorflow as tf

from tffeed.out.tf.bridge import Dataset
from tffeed.out.tf.elements import Arrange, elements
from tffeed.out.tf.guards.losses import check_regression_axes
from tffeed.out.tf.guards.steps import Guarded, check_seed_is_shared
from tffeed.out.tf.length import among_workers, fits_in_graph, without_length
from tffeed.out.tf.options import inherited, untuned
from tffeed.run.request import Request


class FeederDataset(Guarded):
    """Runs without tf.data's autotuner, which costs more than a small batch does.

    An option would spread to the steps that a user appends and slow those down, so it is set
    only where this very dataset is consumed.
    """

    def __init__(self, dataset: Dataset, request: Request) -> None:
        self._length = None if fits_in_graph(request) else request.length
        self._untuned = untuned(without_length(dataset), request)
        super().__init__(dataset.with_options(inherited(request)), request)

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


def make_dataset(request: Request, arrange: Arrange = element) -> Dataset:
    if among_workers():
        check_seed_is_shared(request)
    dataset, _ = elements(request, arrange)
    if arrange is element:
        check_regression_axes(dataset.element_spec, request.rows)
    return FeederDataset(dataset, request)
