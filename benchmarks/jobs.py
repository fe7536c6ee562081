"""Whole jobs, from raw data to a trained model: python -m benchmarks.jobs [job ...]

Everything is in the timing: listing, learning, starting workers, caching, building and compiling.
Where a model on two cores would hide the input, `stand_in` plays an accelerator.
"""

import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import keras
import numpy as np
import pyarrow.parquet as pq
import tensorflow as tf

from benchmarks import cases, peers, reading, tables
from benchmarks import images as photos
from benchmarks.race import medians
from tffeed import DaskDataFeeder, DataFeeder, images
from tffeed.core.machine import cores


def stand_in(step_seconds, epochs, epoch):
    """A training loop whose step takes a fixed time and no CPU. It returns the labels' sum."""
    total = 0.0
    for _ in range(epochs):
        for _, y in epoch():
            time.sleep(step_seconds)
            total += np.asarray(y).sum()
    return total


def table(folder):
    frame = tables.flights()

    def gathered(x, y):
        dataset = peers.tuned_gather((x, y), tables.BATCH, "train")
        return {"x": dataset, "shuffle": False}

    def loss(train, *arguments):
        return lambda: train(frame, *arguments).history["loss"][-1]

    return {
        "tffeed": loss(tables.train_tffeed),
        "scikit-learn, tuned gather": loss(tables.train_sklearn, gathered),
        "scikit-learn, `fit` on arrays": loss(tables.train_sklearn),
    }


def image_folder(folder, count=960):
    photos.write_folder(folder, count, 500, 375)

    def train(make):
        return lambda: stand_in(0.005, 4, make().__iter__)

    def ours():
        feeder = images.from_folder(folder, photos.SIZE, augment=photos.ALL_FOUR)
        return feeder.cache().dataset("train")

    def theirs(rows, augment):
        batches = rows.cache().shuffle(count).batch(photos.BATCH)
        return photos.mapped(batches, augment).prefetch(peers.AUTO)

    def raw_op():
        rows = photos.mapped(photos.decoded(folder), lambda image: tf.cast(image + 0.5, tf.uint8))
        return theirs(rows, photos.one_transform)

    def layers():
        return theirs(photos.from_directory(folder, None), photos.keras_layers(True))

    return {
        "tffeed": train(ours),
        "tf.data, one raw transform": train(raw_op),
        "`image_dataset_from_directory`, Keras's layers": train(layers),
    }


def python_rows(folder):
    rows = reading.Rows(4800, (64, 64, 3), reading.loops_in(300e-6))

    def train(make, *arguments, **options):
        return lambda: stand_in(0.002, 3, make(rows, *arguments, **options))

    return {
        "tffeed": train(reading.ours, cores()),
        "`DataLoader` with workers": train(reading.data_loader, cores()),
        "`PyDataset` in processes": train(
            reading.py_dataset, workers=cores(), use_multiprocessing=True
        ),
        "`PyDataset`": train(reading.py_dataset),
    }


def parquet(folder, batch_size=2048):
    frame = cases.mixed_frame(3_000_000).select_dtypes("number")
    frame["label"] = cases.RNG.integers(0, 10, len(frame))
    dd.from_pandas(frame, 24).to_parquet(folder, write_index=False)

    def ours():
        lazy = dd.read_parquet(folder)
        return DaskDataFeeder(lazy, None, 10, batch_size, target="label").dataset("train")

    def by_arrow(mode):
        for file in np.random.permutation(sorted(folder.iterdir())):
            *inputs, label = (column.to_numpy() for column in pq.read_table(file).columns)
            yield np.stack(inputs, dtype="f4", casting="unsafe").T.copy(), label

    def by_dask(mode):
        lazy = dd.read_parquet(folder)
        for at in peers.order(lazy.npartitions, mode):
            part = lazy.partitions[int(at)].compute()
            yield part.drop(columns="label").to_numpy("f4"), part["label"].to_numpy()

    def looped(pieces, size):
        return lambda mode: cases.in_pieces(pieces(mode), size, mode)

    def train(make):
        return lambda: stand_in(0.0005, 2, make().__iter__)

    return {
        "tffeed": train(ours),
        "PyArrow, rebatched": train(
            partial(peers.rebatched(looped(by_arrow, len(frame)), batch_size), "train")
        ),
        "PyArrow loop": train(partial(peers.from_batches(looped(by_arrow, batch_size)), "train")),
        "loop over partitions": train(
            partial(peers.from_batches(looped(by_dask, batch_size)), "train")
        ),
    }


def bucketed_text(folder, n=20_000, batch_size=64):
    lengths = cases.RNG.lognormal(3.8, 0.7, n).astype(int).clip(1, 500)
    texts = [cases.RNG.integers(1, 5000, length).tolist() for length in lengths]
    y = cases.RNG.integers(0, 10, n)
    bounds = [16, 32, 64, 128, 256, 512]  # Few, since XLA compiles for each.

    def train(make):
        def run():
            layers = [keras.layers.Embedding(5000, 32), keras.layers.Conv1D(32, 3, padding="same")]
            layers += [keras.layers.GlobalMaxPool1D(), keras.layers.Dense(10, "softmax")]
            model = keras.Sequential([keras.Input((None,), dtype="int64"), *layers])
            model.compile("sgd", "categorical_crossentropy", jit_compile=True)
            return model.fit(make(), epochs=3, shuffle=False, verbose=0).history["loss"][-1]

        return run

    def ragged():
        return tf.RaggedTensor.from_row_lengths(np.concatenate(texts), list(map(len, texts)))

    def gathered():
        rows, labels = ragged(), tf.constant(cases.EYE[y])

        def take(at):
            batch = tf.gather(rows, at)
            longest = tf.cast(batch.bounding_shape(1), tf.int32)
            width = tf.gather(bounds, tf.searchsorted(bounds, [longest])[0])
            return batch.to_tensor(shape=tf.stack([-1, width])), tf.gather(labels, at)

        order = partial(peers.by_length, lengths, batch_size)
        return peers.by_positions(n, batch_size, "train", take, order)

    def by_sequence_length():
        rows = tf.data.Dataset.from_tensor_slices((ragged(), cases.EYE[y])).shuffle(n)
        batches = rows.map(lambda x, y: (x, y)).bucket_by_sequence_length(
            lambda x, y: tf.size(x),
            [bound + 1 for bound in bounds],
            [batch_size] * (len(bounds) + 1),
            pad_to_bucket_boundary=True,
        )
        return batches.prefetch(peers.AUTO)

    feeder = partial(DataFeeder, texts, y, 10, batch_size, pad_value=0, bucket=True)
    return {
        "tffeed": train(lambda: feeder().dataset("train")),
        "ragged gather": train(gathered),
        "`bucket_by_sequence_length`": train(by_sequence_length),
    }


# Each job's last contestant is the usual way.
JOBS = {
    "table": ("a table", table),
    "images": ("an image folder", image_folder),
    "rows": ("Python rows", python_rows),
    "parquet": ("Parquet", parquet),
    "text": ("bucketed text", bucketed_text),
}


def measure(job):
    title, make = JOBS[job]
    with tempfile.TemporaryDirectory() as folder:
        ways, results = make(Path(folder)), {}
        runs = {name: lambda name=name: results.update({name: ways[name]()}) for name in ways}
        seconds = medians(runs, 3)
    if not all(math.isclose(own, results["tffeed"], rel_tol=0.03) for own in results.values()):
        raise AssertionError(f"The contestants did not do the same job: {results}")
    ours = seconds.pop("tffeed")
    cells = [title, f"{ours:.2f} s"]
    for peer in (min(seconds, key=seconds.get), list(seconds)[-1]):
        cells += [f"{peer}, {seconds[peer]:.2f} s", f"{seconds[peer] / ours:.2f}"]
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        measure(sys.argv[1])
    else:
        print("| job | tffeed | fastest peer | ratio | the usual way | ratio |")
        print("|---|--:|---|--:|---|--:|", flush=True)
        for name in sys.argv[1:] or JOBS:
            subprocess.run([sys.executable, "-m", "benchmarks.jobs", name], check=True)
