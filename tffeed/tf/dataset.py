"""A feed as a `tf.data.Dataset` for Keras, Estimator and custom loops."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import tensorflow as tf

from tffeed.run.feed import ENDLESS, Feed
from tffeed.structure import describe, flatten
from tffeed.tf.bridge import Dataset
from tffeed.tf.elements import Arrange, elements
from tffeed.tf.hooks import Hooks
from tffeed.tf.options import inherited, untuned


class FeederDataset(tf.data.Dataset):  # type: ignore[misc]
    """Runs without tf.data's autotuner, which costs more than a small batch does.

    An option would spread to the steps that a user appends and slow those down, so it is set
    only where this very dataset is consumed.
    """

    def __init__(self, dataset: Dataset, length: Callable[[], int | None] | None) -> None:
        self._dataset, self._length = dataset, length
        self._untuned = dataset.with_options(untuned())
        super().__init__(tf.data.experimental.to_variant(dataset))

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def _inputs(self) -> list[Dataset]:
        return [self._dataset]

    def __iter__(self) -> Any:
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
    dataset, _ = elements(feed, hooks, arrange)
    if arrange is element:
        _check_weight_axes(dataset.element_spec, feed.rows)
    # Across workers, Keras 2 splits each batch of a shard again, yet would stop at this length.
    unstated = feed.one_shot or (feed.sharded and _among_workers())
    if not unstated and (length := feed.length()) is not None:
        count = tf.data.INFINITE_CARDINALITY if length == ENDLESS else length
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    dataset = dataset.with_options(inherited(feed))
    return FeederDataset(dataset, feed.length if unstated else None)


def _among_workers() -> bool:
    return any("/job:" in device.name for device in tf.config.list_logical_devices("CPU"))


def _check_weight_axes(spec: Any, rows: int) -> None:
    """Keras's regression losses drop the last axis, and then broadcast against the weights."""
    if not (isinstance(spec, tuple) and len(spec) == 3):
        return
    weights = flatten(spec[2], ("y",))
    for path, label in flatten(spec[1], ("y",)).items():
        axes = label.shape[1:].as_list()
        if path not in weights or not label.dtype.is_floating or weights[path].shape[1:] != axes:
            continue
        shape = [rows, *axes]
        if axes[-1:] not in ([], [1]) and all(b and a in (1, b) for a, b in pairwise(shape)):
            raise ValueError(
                f"{describe(path)} and its weights have the shape {tuple(shape)}. Keras would "
                "average the loss over the last axis, and line the weights up with the wrong one. "
                "Give the labels (output_map=lambda y: y[..., None]) and the model's output a last "
                "axis of 1. For a loss of your own, another batch_size will do."
            )
