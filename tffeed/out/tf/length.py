"""Tell tf.data how many batches a pass has."""

import tensorflow as tf

from tffeed.out.tf.bridge import Dataset
from tffeed.run.request import ENDLESS, Request


def with_length(dataset: Dataset, request: Request) -> Dataset:
    if not fits_in_graph(request) or (length := request.length()) is None:
        return dataset
    if request.counter and length != ENDLESS:
        # A pass that resumes within an epoch is shorter, which an assertion would fail on. tf.data
        # takes this empty tail for endless, and so the whole for as long as what is taken of it.
        measured = dataset.concatenate(dataset.take(0).repeat()).take(length)
        measured._tffeed_bare = dataset
        return measured
    count = tf.data.INFINITE_CARDINALITY if length == ENDLESS else length
    return dataset.apply(tf.data.experimental.assert_cardinality(count))


def without_length(dataset: Dataset) -> Dataset:
    """For iterating, where those steps would only cost time."""
    return getattr(dataset, "_tffeed_bare", dataset)


def fits_in_graph(request: Request) -> bool:
    # Across workers, Keras 2 splits each batch of a shard again, yet would stop at this length.
    return not (request.one_shot or (request.sharded and among_workers()))


def among_workers() -> bool:
    return any("/job:" in device.name for device in tf.config.list_logical_devices("CPU"))
