"""The jobs. Peers get their labels one-hot and their numbers as float32, ready-made."""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import h5py
import keras
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import scipy.sparse
import tensorflow as tf
import zarr

from benchmarks import peers
from benchmarks.race import Case
from tffeed import DaskDataFeeder, DataFeeder, StreamingDataFeeder

RNG = np.random.default_rng(0)
EYE = np.eye(10, dtype="f4")
_scratch = tempfile.TemporaryDirectory()


def scratch(name):
    return Path(tempfile.mkdtemp(dir=_scratch.name)) / name


def table(n, *shape, dtype="f4"):
    x = RNG.integers(0, 255, (n, *shape), "u1") if dtype == "u1" else RNG.random((n, *shape), dtype)
    return x, RNG.integers(0, 10, n)


def in_memory(feeder, data, batch_size, usual=False):
    def fit_arrays(model, mode):
        if mode == "train":
            return model.fit(*data, batch_size=batch_size, verbose=0)
        return model.predict(data[0], batch_size=batch_size, verbose=0)

    return Case(
        feeder,
        {
            "Keras's adapter": partial(peers.keras_adapter, *data, batch_size),
            "tuned gather": partial(peers.tuned_gather, data, batch_size),
        }
        | ({"from_tensor_slices": partial(peers.tensor_slices, data, batch_size)} if usual else {}),
        {"NumPy loop": partial(peers.numpy_batches, data, batch_size)},
        "from_tensor_slices" if usual else "Keras's adapter",
        partial(peers.bare_take, data, batch_size),
        fit_arrays,
    )


def arrays(n, shape, batch_size, dtype="f4", layout="C", usual=False):
    x, y = table(n, *shape, dtype=dtype)
    ready = x.astype("f4") if dtype == "f8" else x
    feeder = partial(DataFeeder, np.asarray(x, order=layout), y, 10, batch_size)
    return in_memory(feeder, (ready, EYE[y]), batch_size, usual)


def from_scratch(make):
    """With construction in the timing."""
    case = make()
    case.limit, case.fresh = None, True
    return case


def other_libraries():
    x, y = table(10_000, 32)
    return Case(partial(DataFeeder, x, y, 10, 128), peers.optional((x, EYE[y]), 128))


def many_classes(n=20_000, n_classes=50_000, batch_size=128):
    """Ready-made one-hot labels would take 8 GB, so here the peer makes them in a parallel map."""
    x, y = table(n, 32)[0], RNG.integers(0, n_classes, n)

    def dataset(mode):
        ids = peers.tuned_gather((x, y), batch_size, mode)
        return ids.map(lambda x, y: (x, tf.one_hot(y, n_classes)), peers.AUTO).prefetch(peers.AUTO)

    return Case(partial(DataFeeder, x, y, n_classes, batch_size), {"tuned gather": dataset})


def on_disk(n, batch_size=128, cached=False):
    x, y = table(n, 64)
    np.save(path := scratch("x.npy"), x)
    mapped = np.load(path, mmap_mode="r")
    feeder = partial(DataFeeder, mapped, y, 10, batch_size)
    batches = partial(peers.numpy_batches, (mapped, EYE[y]), batch_size)
    return Case(
        feeder().cache().with_options if cached else feeder,
        {
            "generator of batches": peers.from_batches(batches),
            "NumPy in a parallel map": partial(peers.numpy_gather, (mapped, EYE[y]), batch_size),
        },
        {"NumPy loop": batches},
        "generator of batches",
        limit=partial(peers.bare_take, (mapped, EYE[y]), batch_size),
    )


def sparse(n=60_000, width=2000, batch_size=128):
    x = scipy.sparse.random(n, width, 0.005, "csr", "f4", RNG)
    y = RNG.integers(0, 10, n)

    def batches(mode):
        positions = peers.order(n, mode)
        for start in range(0, n, batch_size):
            at = positions[start : start + batch_size]
            yield peers.wanted((x[at].toarray(), EYE[y[at]]), mode)

    feeder = partial(DataFeeder, x, y, 10, batch_size)
    ways = {
        "generator of batches": peers.from_batches(batches),
        "SciPy in a parallel map": partial(peers.numpy_gather, (x, EYE[y]), batch_size),
    }
    return Case(feeder, ways, {"SciPy loop": batches}, "generator of batches")


def mixed_frame(n):
    columns = {f"f{i}": RNG.random(n) for i in range(26)}
    columns |= {f"i{i}": RNG.integers(0, 1000, n) for i in range(10)}
    for i, size in enumerate([3, 20, 300, 4000]):
        columns[f"t{i}"] = np.array([f"value {k}" for k in range(size)], object)[
            RNG.integers(0, size, n)
        ]
    return pd.DataFrame(columns)


def by_column(frame, batch_size):
    def ready(values):
        if values.dtype == object:
            return np.array([text.encode() for text in values], object)
        return values.astype("f4" if values.dtype.kind == "f" else values.dtype)[:, None]

    y = RNG.integers(0, 10, len(frame))
    data = {name: ready(frame[name].to_numpy()) for name in frame}, EYE[y]
    return Case(
        partial(DataFeeder, frame, y, 10, batch_size, by_column=True),
        {"tuned gather": partial(peers.tuned_gather, data, batch_size)},
        {"NumPy loop": partial(peers.numpy_batches, data, batch_size)},
    )


def columns(n, batch_size=256):
    return by_column(mixed_frame(n), batch_size)


def distinct_text(n, length, batch_size=256):
    texts = [f"{row:x}".ljust(size, "-") for row, size in enumerate(RNG.poisson(length, n))]
    return by_column(pd.DataFrame({"text": texts, "n": RNG.random(n)}), batch_size)


def matrix(n, width, batch_size):
    x, y = table(n, width, dtype="f8")
    frame = pd.DataFrame({f"c{i}": x[:, i].copy() for i in range(width)})
    return in_memory(
        partial(DataFeeder, frame, y, 10, batch_size), (x.astype("f4"), EYE[y]), batch_size
    )


def split_part(n=1_250_000, batch_size=256):
    """The peer is the parent itself, over as many rows as the part has."""
    x, y = table(n, 32)
    part, _ = DataFeeder(x, y, 10, batch_size).split(0.8, 0.2)
    rows = part.to_numpy().index
    return Case(
        part.with_options,
        {"an unsplit feeder": DataFeeder(x[rows], y[rows], 10, batch_size).dataset},
    )


def stream(n, batch_size=128, one_shot=False, dicts=False, usual=False):
    x, y = table(n, 20 if dicts else 32)
    labels = y.tolist()
    records = pd.DataFrame(x).rename(columns=str).to_dict("records") if dicts else x

    def rows():
        for row in range(n):
            yield records[row], labels[row]

    def batches(mode):
        source = rows()
        while batch := list(itertools.islice(source, batch_size)):
            xs, ys = zip(*batch, strict=True)
            if dicts:
                xs = {key: np.array([row[key] for row in xs], "f4")[:, None] for key in xs[0]}
            xs = xs if dicts else np.array(xs)
            yield (xs, EYE[np.array(ys)]) if mode == "train" else xs

    def row_by_row(mode):
        spec = {key: tf.TensorSpec([]) for key in records[0]} if dicts else tf.TensorSpec([32])
        each = tf.data.Dataset.from_generator(
            rows, output_signature=(spec, tf.TensorSpec([], "int64"))
        )
        return each.batch(batch_size).map(lambda x, y: (x, tf.one_hot(y, 10))).prefetch(peers.AUTO)

    return Case(
        lambda **options: StreamingDataFeeder(
            rows() if one_shot else rows, None, 10, batch_size, **options
        ),
        {"batched by hand": peers.from_batches(batches)}
        | ({"row by row": row_by_row} if usual else {}),
        {"batched by hand": batches},
        "row by row" if usual else None,
        lambda mode: sum(1 for _ in rows()),
        fresh=one_shot,
    )


def in_pieces(pieces, batch_size, mode):
    """Shuffle and slice one piece after another. The last batch of each may be short."""
    for x, y in pieces:
        yield from peers.numpy_batches((x, EYE[y]), batch_size, mode)


def parquet(n, partitions=16, batch_size=256):
    x, y = table(n, 32, dtype="f8")
    frame = pd.DataFrame(x).rename(columns=str).assign(label=y)
    dd.from_pandas(frame, partitions).to_parquet(path := scratch("frame"), write_index=False)
    lazy = dd.read_parquet(path)

    files = sorted(path.iterdir())

    def by_dask(mode):
        parts = (lazy.partitions[int(at)].compute() for at in peers.order(partitions, mode))
        return ((p.drop(columns="label").to_numpy("f4"), p["label"].to_numpy()) for p in parts)

    def by_arrow(mode):
        for at in peers.order(partitions, mode):
            *inputs, label = (column.to_numpy() for column in pq.read_table(files[at]).columns)
            yield np.stack(inputs, dtype="f4").T.copy(), label

    loops = {
        "loop over partitions": lambda mode: in_pieces(by_dask(mode), batch_size, mode),
        "PyArrow loop": lambda mode: in_pieces(by_arrow(mode), batch_size, mode),
    }
    return Case(
        partial(DaskDataFeeder, lazy, None, 10, batch_size, target="label"),
        {name: peers.from_batches(loop) for name, loop in loops.items()}
        | {
            "PyArrow, rebatched": peers.rebatched(
                lambda mode: in_pieces(by_arrow(mode), n, mode), batch_size
            )
        },
        loops,
        "loop over partitions",
        limit=lambda mode: [pq.read_table(file).num_rows for file in path.iterdir()],
    )


def stored(n, library="hdf5", chunk=1024, batch_size=128):
    x, y = table(n, 64)
    x, chunk = x.round(2), min(chunk, n)
    if library == "zarr":
        x = zarr.create_array(scratch("x"), data=x, chunks=(chunk, 64))
    else:
        with h5py.File(path := scratch("x.h5"), "w") as file:
            file.create_dataset("x", data=x, chunks=(chunk, 64), compression="gzip")
        x = h5py.File(path)["x"]

    def stretches(size, mode):
        starts = peers.order(-(-n // size), mode) * size
        return ((x[at : at + size], y[at : at + size]) for at in starts)

    ways = {
        "random batches": lambda mode: (
            peers.wanted((x, EYE[y]), mode) for x, y in stretches(batch_size, mode)
        ),
        "each chunk once": lambda mode: in_pieces(stretches(chunk, mode), batch_size, mode),
    }
    return Case(
        partial(DataFeeder, x, y, 10, batch_size),
        {name: peers.from_batches(way) for name, way in ways.items()}
        | {
            "chunks, rebatched": peers.rebatched(
                lambda mode: in_pieces(stretches(chunk, mode), chunk, mode), batch_size
            )
        },
        ways,
        "random batches",
        lambda mode: x[:],
    )


def windows(n, length=48, batch_size=128):
    x, y = table(n, 14)

    def dataset(mode):
        labels = EYE[y[length:]] if mode == "train" else None
        return keras.utils.timeseries_dataset_from_array(
            x[:-1], labels, length, batch_size=batch_size, shuffle=mode == "train"
        )

    def feeder(**options):
        return DataFeeder(x, y, 10, batch_size, **options).windows(length)

    def gathered(mode):
        rows, labels = tf.constant(x), tf.constant(EYE[y[length:]])

        def take(at):
            batch = tf.gather(rows, at[:, None] + tf.range(length)), tf.gather(labels, at)
            return peers.wanted(batch, mode)

        return peers.by_positions(n - length, batch_size, mode, take)

    usual = "timeseries_dataset_from_array"
    return Case(feeder, {usual: dataset, "tuned gather": gathered}, usual=usual)


def padded(n, batch_size=32, bucket=False):
    lengths = RNG.lognormal(3.5, 0.7, n).astype(int) + 1
    tokens, y = RNG.integers(1, 30_000, lengths.sum(), "i4"), RNG.integers(0, 10, n)
    ragged = tf.RaggedTensor.from_row_lengths(tokens, lengths)

    def dataset(mode):
        rows = tf.data.Dataset.from_tensor_slices(peers.wanted((ragged, EYE[y]), mode))
        rows = rows.shuffle(n) if mode == "train" else rows
        rows = rows.map(lambda *row: row if row[1:] else row[0])  # Makes each row a dense tensor.
        if bucket:
            bounds = np.unique(np.quantile(lengths, np.arange(1, 10) / 10).astype(int)).tolist()
            sizes = [batch_size] * (len(bounds) + 1)
            return rows.bucket_by_sequence_length(lambda x, y: tf.size(x), bounds, sizes).prefetch(
                peers.AUTO
            )
        return rows.padded_batch(batch_size).prefetch(peers.AUTO)

    def gathered(mode):
        labels = tf.constant(EYE[y])

        def take(at):
            return peers.wanted((tf.gather(ragged, at).to_tensor(), tf.gather(labels, at)), mode)

        order = partial(peers.by_length, lengths, batch_size) if bucket else None
        return peers.by_positions(n, batch_size, mode, take, order)

    x = np.split(tokens, np.cumsum(lengths)[:-1])
    usual = "bucket_by_sequence_length" if bucket else "padded_batch"
    feeder = partial(DataFeeder, x, y, 10, batch_size, pad_value=0, bucket=bucket)
    return Case(feeder, {usual: dataset, "ragged gather": gathered}, usual=usual)
