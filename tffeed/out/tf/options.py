"""The tf.data options that a feeder's datasets run under."""

from typing import Any

import tensorflow as tf

from tffeed.out.tf.bridge import Dataset
from tffeed.run.request import Request


def inherited(request: Request) -> Any:
    """The options that must also hold for whatever a user builds on the dataset."""
    options = tf.data.Options()
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = (
        policy.OFF if request.sharded else policy.DATA
    )
    options.experimental_warm_start = False  # An iterator that is never read claims no epoch.
    if request.one_shot:  # A prefetch that tf.data adds by itself would drop rows for good.
        options.autotune.enabled = False
        options.experimental_optimization.inject_prefetch = False
    return options


def untuned(dataset: Dataset, request: Request) -> Dataset:
    """The dataset for iterating as it is: tuning and optimising cost more than a small batch."""
    options = inherited(request)
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)
