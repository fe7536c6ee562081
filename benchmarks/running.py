"""What repeatable layers cost, and what following `profile()`'s advice gains.

python -m benchmarks.running [layers | advice]
"""

import sys
import time

import keras
import numpy as np
import tensorflow as tf

from benchmarks.race import drainer, medians
from tffeed import DataFeeder, StreamingDataFeeder, numpy_hook


def layers():
    print("| job | tffeed | parallel map, unrepeatable | ratio | goal | serial map |")
    print("|---|---|---|---|---|---|")
    for side, count in ((32, 4096), (128, 384)):
        images = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
        turn = keras.Sequential([keras.layers.RandomFlip(), keras.layers.RandomRotation(0.1)])
        batches = tf.data.Dataset.from_tensor_slices(images).shuffle(count).batch(32)

        def turned(x, turn=turn):
            return turn(x, training=True)

        datasets = {
            "tffeed": DataFeeder(images, augment=turn).dataset("train"),
            "parallel": batches.map(turned, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE),
            "serial": batches.map(turned).prefetch(tf.data.AUTOTUNE),
        }
        runs = {name: drainer(dataset) for name, dataset in datasets.items()}
        assert {int(run()) for run in runs.values()} == {count // 32}
        own, parallel, serial = (count / seconds for seconds in medians(runs).values())
        print(
            f"| flip and rotate, {side}², images a second | {own:,.0f} | {parallel:,.0f} "
            f"| {own / parallel:.2f} | 0.9 | {serial:,.0f} |"
        )


def busy(row):
    """About a fifth of a millisecond of pure Python."""
    return row + sum(range(10_000)) * 0


def advice():
    x, y = np.ones((2048, 16), np.float32), np.zeros(2048, np.float32)
    source = StreamingDataFeeder(lambda: zip(map(busy, x), y, strict=True))
    read = DataFeeder(x, y, read=busy)
    hooked = DataFeeder(x, y, input_map=numpy_hook(lambda rows: np.stack([*map(busy, rows)])))
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(256), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    print("| slow | found | waiting | followed | rows a second | then | waiting then |")
    print("|---|---|---|---|---|---|---|")
    for slow, feeder, change, follow in [
        ("source", source, "cache()", source.cache),
        ("read", read, "workers=2", lambda: read.with_options(workers=2)),
        ("hooks", hooked, "read, cache()", read.cache),
    ]:
        before, better = feeder.profile(model, seconds=1.5), follow()
        list(better.batches("eval"))
        time.sleep(0.5)  # Worker processes are still starting.
        after = better.profile(model, seconds=1.5)
        print(
            f"| {slow} | {before.bottleneck} | {before.waiting:.0%} | {change} "
            f"| {before.rows_per_second:,.0f} | {after.rows_per_second:,.0f} "
            f"| {after.waiting:.0%} ({after.bottleneck}) |"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("layers", "advice"):
        {"layers": layers, "advice": advice}[name]()
