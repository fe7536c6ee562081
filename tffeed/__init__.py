"""Get NumPy, pandas, dask and iterator data into TensorFlow: fast, and never silently wrong.

    feeder = DataFeeder(images, labels, n_classes=10, batch_size=128)
    train, val = feeder.split(0.9, 0.1, stratify=True)
    model.fit(train.dataset("train"), validation_data=val.dataset("eval"), shuffle=False)

Data flows up through these packages, and each imports only the ones before it:

    sources   give rows, one library a file
    encode    a schema, planned once and applied to every block
    tables    encoded rows by position: from memory, chunks or a cache
    order     integers only: shuffles, splits, last batches, shards and resume
    run       one pass: threads, read-ahead, errors and shutdown
    tf        blocks into tf.data; hooks; the only one that imports TensorFlow
    look      summaries, statistics and plots
    feeders   the public classes
"""

from tffeed.errors import DataError
from tffeed.feeders.public import (
    DaskDataFeeder,
    DataFeeder,
    Feeder,
    StreamingDataFeeder,
    load,
    make_feeder,
)
from tffeed.hooks import numpy_hook, per_row
from tffeed.run.blocks import Batch

__all__ = [
    "Batch",
    "DaskDataFeeder",
    "DataError",
    "DataFeeder",
    "Feeder",
    "StreamingDataFeeder",
    "load",
    "make_feeder",
    "numpy_hook",
    "per_row",
]
