"""A mix of two feeders in memory, against tf.data and against one feeder over the joined rows.

Run `python -m benchmarks.mixing [job ...]`.
"""

import sys

import numpy as np
import tensorflow as tf

from benchmarks.race import drainer, medians
from tffeed import DataFeeder, mix

# The rows in all, the shape and dtype of one, and the batch size.
JOBS = {
    "table": (102_400, (32,), np.float32, 32),
    "large-batches": (204_800, (32,), np.float32, 1024),
    "small-images": (40_960, (32, 32, 3), np.uint8, 128),
    "photos": (3_072, (224, 224, 3), np.uint8, 32),
}
PEER_GOAL, JOINED_GOAL = 3, 0.7
HEADER = "job | tffeed | fastest peer | ratio | goal | one feeder | ratio | goal | others"


def over_rows(parts, shares, batch_size, rows, endless):
    """The usual way: shuffle each set's rows, and draw from those."""
    sets = [tf.data.Dataset.from_tensor_slices(part).shuffle(len(part[1])) for part in parts]
    sets = [own.repeat() for own in sets] if endless else sets
    drawn = tf.data.Dataset.sample_from_datasets(sets, shares).take(rows)
    return drawn.batch(batch_size).prefetch(tf.data.AUTOTUNE)


def by_batches(parts, shares, batch_size, rows, endless):
    """The fast way: gather each set's share of a batch by shuffled positions, and join them."""

    def batches(part, share):
        tensors, n = list(map(tf.constant, part)), len(part[1])
        epochs = tf.data.Dataset.range(rows if endless else 1)
        orders = epochs.map(lambda _: tf.random.shuffle(tf.range(n)))
        positions = orders.rebatch(round(share * batch_size))
        return positions.map(lambda at: tuple(tf.gather(own, at) for own in tensors))

    def join(*own):
        return tuple(tf.concat(leaves, 0) for leaves in zip(*own, strict=True))

    zipped = tf.data.Dataset.zip(tuple(map(batches, parts, shares))).take(rows // batch_size)
    return zipped.map(join, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def check(dataset, x, edge, weights):
    """A label is its row's number. All rows come once or, with weights, in their shares."""
    labels = []
    for own_x, own_y in dataset.as_numpy_iterator():
        assert np.array_equal(own_x[0], x[own_y[0]])
        labels.append(own_y)
    labels = np.concatenate(labels)
    assert len(labels) == len(x)
    if weights:
        assert abs((labels < edge).mean() - weights[0]) < 0.05
    else:
        assert np.array_equal(np.sort(labels), np.arange(len(x)))


def run(job, weights):
    rows, shape, dtype, batch_size = JOBS[job]
    x = np.random.default_rng(0).integers(256, size=(rows, *shape), dtype=np.uint8).astype(dtype)
    y, edge = np.arange(rows), rows * 3 // 4
    parts = [(x[own].copy(), y[own]) for own in (slice(edge), slice(edge, None))]
    mixed = mix([DataFeeder(*part) for part in parts], weights, batch_size=batch_size)
    how = parts, weights or [0.75, 0.25], batch_size, rows, bool(weights)
    ways = {
        "tffeed": mixed.dataset("train"),
        "sample_from_datasets": over_rows(*how),
        "zip of gathered batches": by_batches(*how),
    }
    for dataset in ways.values():
        check(dataset, x, edge, weights)
    ways["one feeder"] = DataFeeder(x, y, batch_size=batch_size).dataset("train")
    speeds = {
        name: rows / s for name, s in medians({n: drainer(d) for n, d in ways.items()}).items()
    }
    ours, joined = speeds.pop("tffeed"), speeds.pop("one feeder")
    best, *others = sorted(speeds, key=speeds.get, reverse=True)
    return [
        job + ", weights" * bool(weights),
        f"{ours:,.0f} rows/s",
        f"{best}: {speeds[best]:,.0f}",
        f"{ours / speeds[best]:.2f}",
        f"{PEER_GOAL}, over sample_from_datasets",
        f"{joined:,.0f}",
        f"{ours / joined:.2f}",
        f"{JOINED_GOAL}",
        "; ".join(f"{name}: {speeds[name]:,.0f} ({ours / speeds[name]:.2f})" for name in others),
    ]


def main(jobs):
    print(f"| {HEADER} |\n" + "|---" * len(HEADER.split("|")) + "|")
    for job in jobs or JOBS:
        for weights in (None, [0.5, 0.5]):
            print(f"| {' | '.join(run(job, weights))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
