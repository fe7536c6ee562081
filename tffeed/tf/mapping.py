"""Map hooks over batches: in parallel, or on the consumer's thread if a hand-over costs more."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import tensorflow as tf

from tffeed.machine import cores
from tffeed.run.feed import Feed
from tffeed.tf.bridge import Dataset, map_in_place
from tffeed.tf.lift import unconverted

_SMALL_BATCHES_PER_CORE = 4  # In the hooks at once, so that no core waits for a hand-over.
_MOST_LIGHT_VALUES = 1 << 16  # Computing about this many takes as long as a hand-over.
_FREE_OPS = {"Assert", "Const", "EnsureShape", "Identity", "IdentityN", "Placeholder", "Shape"}


def map_batches(dataset: Dataset, function: Callable[..., Any], feed: Feed) -> Dataset:
    # A parallel map reads ahead, which would cost a one-shot stream rows.
    calls = None if feed.one_shot else cores() * (1 if feed.one_by_one else _SMALL_BATCHES_PER_CORE)
    mapped = dataset.map(unconverted(function), calls)
    traced = mapped._map_func.function  # Private, but it spares tracing the hooks twice.
    specs = tf.nest.flatten(mapped.element_spec)
    dense = all(isinstance(spec, tf.TensorSpec) for spec in specs)
    costs = accumulate(_cost(op, feed.rows) for op in traced.graph.get_operations())
    if dense and all(cost <= _MOST_LIGHT_VALUES for cost in costs):
        return map_in_place(dataset, traced, mapped.element_spec)
    return mapped


def _cost(op: Any, rows: int) -> float:
    """The values that an op reads or writes, or infinity if they do not show what it does."""
    if op.type in _FREE_OPS:
        return 0
    if "PyFunc" in op.type or any(a.func.name or a.list.func for a in op.node_def.attr.values()):
        return math.inf
    return max((_size(tensor, rows) for tensor in (*op.inputs, *op.outputs)), default=0)


def _size(tensor: Any, rows: int) -> float:
    if tensor.dtype == tf.string or tensor.shape.rank is None:
        return math.inf
    first, *others = tensor.shape.as_list() or [1]
    return math.prod(size or math.inf for size in (first or rows, *others))
