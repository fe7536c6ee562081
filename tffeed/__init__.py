"""Get NumPy, pandas, dask and iterator data into TensorFlow: fast, and never silently wrong.

    feeder = DataFeeder(images, labels, n_classes=10, batch_size=128)
    train, val = feeder.split(0.9, 0.1, stratify=True)
    model.fit(train.dataset("train"), validation_data=val.dataset("eval"), shuffle=False)

Data flows up through these packages, and each imports only the ones before it:

    core      columns, key paths, errors, and the options with their rules
    convert   each library's data as columns
    encode    a schema, with one codec for each kind of field
    order     integers only: views, the schedule, samplers
    reading   the user's code on rows, in threads or processes
    stores    encoded rows from memory, chunks, streams or a cache
    run       one pass from one request: stages, threads, read-ahead and shutdown
    derive    other options or data, parts, windows and caches
    out       blocks to NumPy or tf.data; hooks; Keras and Estimator
    look      summaries, statistics and plots
    feeder    the public classes
    images    folders of images, their readers and their augmentation
"""

import importlib

import tffeed.prepare as prepare
from tffeed.core.errors import DataError
from tffeed.core.pad import Pad
from tffeed.feeder import (
    DaskDataFeeder,
    DataFeeder,
    Feeder,
    StreamingDataFeeder,
    load,
    make_feeder,
    mix,
)
from tffeed.hooks import numpy_hook, per_row
from tffeed.out.batch import Batch

__all__ = [
    "Batch",
    "DaskDataFeeder",
    "DataError",
    "DataFeeder",
    "Feeder",
    "Pad",
    "StreamingDataFeeder",
    "load",
    "make_feeder",
    "mix",
    "numpy_hook",
    "per_row",
    "prepare",
]


def __getattr__(name: str) -> object:
    """`tffeed.images` is imported on first use, since its libraries are optional."""
    if name == "images":
        return importlib.import_module("tffeed.images")
    raise AttributeError(f"module 'tffeed' has no attribute {name!r}")
