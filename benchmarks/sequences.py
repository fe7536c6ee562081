"""Timed windows, and bucketed rows under XLA: `python -m benchmarks.sequences [job ...]`."""

import sys
import time
import tracemalloc
from functools import partial

import keras
import numpy as np
import pandas as pd
import polars as pl

from benchmarks.race import medians
from tffeed import DataFeeder, Pad

SERIES, STEPS, LENGTH = 10_000, 1_000, 48


def readings(layout):
    """10 million hourly rows, with one hour in a thousand skipped."""
    rng = np.random.default_rng(0)
    hours = (1 + (rng.random((SERIES, STEPS)) < 0.001)).cumsum(axis=1).ravel()
    frame = pd.DataFrame(
        {
            "series": np.arange(SERIES).repeat(STEPS),
            "at": np.datetime64("2024-01-01", "ns") + hours * np.timedelta64(1, "h"),
            "value": rng.random(len(hours), np.float32),
        }
    )
    if layout == "newest first":
        return frame.take(np.argsort(-hours.astype(np.int16), kind="stable")).reset_index(drop=True)
    return (
        frame.sample(frac=1, random_state=0, ignore_index=True) if layout == "shuffled" else frame
    )


def windows(layout):
    """The peers only find each window's first row, and are told the step."""
    frame, span = readings(layout), np.timedelta64(LENGTH, "h")
    table = pl.from_pandas(frame[["series", "at"]])

    def ours():
        feeder = DataFeeder(frame, target="value", columns=["value"])
        return feeder.windows(LENGTH, groups="series", time="at")

    def with_pandas():
        rows = frame[["series", "at"]].sort_values(["series", "at"])
        series, at = rows["series"].to_numpy(), rows["at"].to_numpy()
        whole = (series[LENGTH:] == series[:-LENGTH]) & (at[LENGTH:] - at[:-LENGTH] == span)
        return rows.index.to_numpy()[:-LENGTH][whole]

    def with_polars():
        series, at = pl.col("series"), pl.col("at")
        whole = (series.shift(-LENGTH) == series) & (at.shift(-LENGTH) - at == span)
        rows = table.lazy().with_row_index().sort("series", "at").filter(whole)
        return rows.select("index").collect()["index"].to_numpy()

    tracemalloc.start()
    made = ours()
    kept, peak = (size / len(frame) for size in tracemalloc.get_traced_memory())
    tracemalloc.stop()
    expected = np.sort(made.index)
    assert all(np.array_equal(np.sort(peer()), expected) for peer in (with_pandas, with_polars))
    seconds = medians({"tffeed": ours, "pandas": with_pandas, "Polars": with_polars}, rounds=2)
    memory = f"keeps {kept:.1f} bytes a row, {peak:.1f} at the peak"
    return seconds, "under 3 s; only the index", memory


def xla(steps=100, batch_size=32):
    """The first epoch, so each way runs once, on a model of its own."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(4.5, 0.7, steps * batch_size).astype(int) + 1
    rows = np.split(rng.integers(1, 1000, lengths.sum(), "i4"), np.cumsum(lengths)[:-1])
    make = partial(DataFeeder, rows, rng.integers(0, 2, len(rows)), 2, batch_size, bucket=True)

    def first_epoch(feeder):
        layers = keras.layers.Embedding(1000, 16), keras.layers.GlobalAveragePooling1D()
        model = keras.Sequential([feeder.keras_inputs(), *layers, keras.layers.Dense(2, "softmax")])
        model.compile("adam", "categorical_crossentropy", jit_compile=True)
        start = time.perf_counter()
        model.fit(feeder.dataset("train"), shuffle=False, verbose=0)
        return time.perf_counter() - start

    first_epoch(make(pad_value=0).subset([0]))  # Starts XLA.
    feeders = {"tffeed": make(pad_value=0), '`length="longest"`': make(pad_value=Pad(0, "longest"))}
    notes = []
    for feeder in feeders.values():
        shapes = [batch.x.shape for batch in feeder.with_options().batches("train")]
        padding = 1 - lengths.sum() / np.prod(shapes, axis=1).sum()
        notes.append(f"{len(set(shapes))} shapes, {padding:.0%} padding")
    seconds = {name: first_epoch(feeder) for name, feeder in feeders.items()}
    return seconds, "5×; under 25% padding", " against ".join(notes)


JOBS = {
    "sorted": ("timed windows, series by series", partial(windows, "sorted")),
    "newest": ("timed windows, newest first", partial(windows, "newest first")),
    "shuffled": ("timed windows, shuffled", partial(windows, "shuffled")),
    "xla": ("first bucketed epoch under XLA", xla),
}

if __name__ == "__main__":
    print("| job | tffeed | fastest peer | ratio | goal | others |\n|---|---|---|---|---|---|")
    for title, job in (JOBS[name] for name in sys.argv[1:] or JOBS):
        seconds, goal, note = job()
        own = seconds.pop("tffeed")
        best, *rest = (f"{name} {seconds[name]:.2f} s" for name in sorted(seconds, key=seconds.get))
        cells = title, f"{own:.2f} s", best, f"{min(seconds.values()) / own:.2f}", goal
        print("|", " | ".join([*cells, "; ".join([*rest, note])]), "|", flush=True)
