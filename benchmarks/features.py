"""What each feature costs through each interface: python -m benchmarks.features [feature ...]

The yardstick is a plain feeder over the same rows, finished beforehand. So 1 means no cost at all.
"""

import sys
import tracemalloc

import numpy as np
import pandas as pd

import tffeed
from benchmarks import race
from benchmarks.cases import RNG, table
from tffeed import DataFeeder, StreamingDataFeeder, images

BATCH, SMALL, LARGE = 200, 1500, 150_000


def read(n):
    return DataFeeder(*table(n, 24), 10, BATCH, read=lambda row: row[:12])


def augment(n):
    moves = images.Augment(flip=True, rotate=10)
    return DataFeeder(*table(n // 5, 12, 12, 1, dtype="u1"), 10, BATCH, augment=moves)


def prepare(n):
    x, y = table(n, 9, dtype="f8")
    frame = pd.DataFrame(x).add_prefix("n").assign(word=RNG.integers(0, 90, n))
    frame["word"] = "w" + frame["word"].astype(str)
    return DataFeeder(frame, y, 10, BATCH, prepare="auto").learn()


def timed_windows(n):
    x, y = table(n, 5)
    frame = pd.DataFrame(x).add_prefix("n")
    columns = list(frame)
    frame["at"], frame["site"] = pd.to_datetime(np.arange(n) // 7, unit="h"), np.arange(n) % 7
    return DataFeeder(frame, y, 10, BATCH, columns=columns).windows(20, time="at", groups="site")


def pad(n):
    rows = [np.ones(length, "i4") for length in RNG.integers(1, 70, n)]
    fixed = tffeed.Pad(length=40, truncate=True)
    return DataFeeder(rows, RNG.integers(0, 10, n), 10, BATCH, pad_value=fixed)


def multi_label(n):
    tags = [[a, b] for a, b in RNG.integers(0, 10, (n, 2)).tolist()]
    return DataFeeder(table(n, 24)[0], tags, 10, BATCH, multi_label=True)


def stream_split(n):
    x, y = table(n, 24)
    return StreamingDataFeeder(lambda: zip(x, y, strict=True), None, 10, BATCH).split(0.9, 0.1)[0]


def sampler(n):
    return DataFeeder(*table(n, 24), 10, BATCH, sampler=lambda rng: rng.integers(0, n, n))


def mix(n):
    parts = [DataFeeder(*table(rows, 24), 10) for rows in (n // 3, n - n // 3)]
    return tffeed.mix(parts, [1, 1], batch_size=BATCH)


FEATURES = [read, augment, prepare, timed_windows, pad, multi_label, stream_split, sampler, mix]


def runner(feeder, interface):
    if interface == "batches":
        return lambda: sum(1 for _ in feeder.batches("train"))
    dataset = feeder.dataset("train")
    return race.runner(interface, "train", lambda: dataset, fresh=False)


def ratios(feeder):
    plain = DataFeeder(*feeder.to_numpy()[:2], batch_size=BATCH)
    for interface in ("dataset", "batches", "fit"):
        runs = {"feature": runner(feeder, interface), "plain": runner(plain, interface)}
        seconds = race.medians(runs, 3)
        yield seconds["plain"] / seconds["feature"]


def cost(feeder):
    """The seconds and the most bytes that an epoch of `batches` takes."""
    epoch = runner(feeder, "batches")
    seconds = race.medians({"epoch": epoch}, 1)["epoch"]
    tracemalloc.start()
    epoch()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


if __name__ == "__main__":
    print("| feature | `dataset` | `batches` | `fit` | ten times the rows: time, memory |")
    print("|---|--:|--:|--:|--:|")
    for make in FEATURES:
        if make.__name__ in (sys.argv[1:] or [make.__name__]):
            large = make(LARGE)
            pairs = zip(ratios(make(SMALL)), ratios(large), strict=True)
            cells = [f"{small:.2f} / {big:.2f}" for small, big in pairs]
            time, memory = cost(large) / cost(make(LARGE // 10))
            name = make.__name__.replace("_", " ")
            print(f"| {name} | {' | '.join(cells)} | {time:.1f}×, {memory:.1f}× |", flush=True)
