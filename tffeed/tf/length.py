"""Tell tf.data how many batches a pass has."""

import tensorflow as tf

from tffeed.run.feed import ENDLESS, Feed
from tffeed.tf.bridge import Dataset


def with_length(dataset: Dataset, feed: Feed) -> Dataset:
    if not fits_in_graph(feed) or (length := feed.length()) is None:
        return dataset
    count = tf.data.INFINITE_CARDINALITY if length == ENDLESS else length
    return dataset.apply(tf.data.experimental.assert_cardinality(count))


def fits_in_graph(feed: Feed) -> bool:
    # Across workers, Keras 2 splits each batch of a shard again, yet would stop at this length.
    return not (feed.one_shot or (feed.sharded and among_workers()))


def among_workers() -> bool:
    return any("/job:" in device.name for device in tf.config.list_logical_devices("CPU"))
