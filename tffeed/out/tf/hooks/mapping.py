"""Map hooks over batches, as many at once as the cores and a budget of bytes allow."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from tffeed.out.tf.bridge import Dataset
from tffeed.out.tf.graphs import unconverted
from tffeed.run.request import Request
from tffeed.run.sizing import BlockSizes


def map_batches(dataset: Dataset, function: Callable[..., Any], request: Request) -> Dataset:
    function = unconverted(function)
    if request.one_shot:  # A parallel map reads ahead, which would cost it rows.
        return dataset.map(function)
    calls = request.sizes.in_hooks
    # Else an option on a later step could reorder the batches.
    in_parallel = partial(dataset.map, function, deterministic=True)
    mapped = in_parallel(calls)
    fewer = BlockSizes(_bytes(mapped.element_spec, request.rows)).in_hooks
    return in_parallel(fewer) if fewer < calls else mapped


def _bytes(spec: Any, rows: int) -> int:
    """The least that a batch takes: hooks may enlarge it."""
    dense = [leaf for leaf in tf.nest.flatten(spec) if isinstance(leaf, tf.TensorSpec)]
    row = sum(leaf.dtype.size * math.prod(n or 1 for n in leaf.shape[1:]) for leaf in dense)
    return max(1, int(rows * row))
