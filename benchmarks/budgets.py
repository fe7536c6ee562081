"""Memory, latency, scaling and the quality of mixing. Each is measured in a process of its own.

python -m benchmarks.budgets [name ...]
"""

import subprocess
import sys
import threading

import dask.array as da
import keras
import numpy as np
import psutil

from benchmarks import cases
from benchmarks.race import drainer, medians
from tffeed import DaskDataFeeder, DataFeeder, StreamingDataFeeder


def extra_megabytes(job):
    """The peak of resident memory during `job`, above its level before."""
    drainer(DataFeeder([1]).dataset("train"))()  # TensorFlow's own start-up is not ours.
    process, done = psutil.Process(), threading.Event()
    levels = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            levels.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    job()
    done.set()
    return f"{(max(levels) - levels[0]) / 1e6:.0f} MB"


def seconds(job, rounds=3):
    return medians({"job": job}, rounds)["job"]


def one_pass(feeder):
    drainer(feeder.dataset("train"))()


def array_memory():
    x, y = np.ones((3_000_000, 125)), np.arange(3_000_000) % 2000
    used = extra_megabytes(lambda: one_pass(DataFeeder(x, y, 2000, 256)))
    yield "extra memory: 3 GB of float64, 2,000 classes", used


def latency():
    feeder = DataFeeder(*cases.table(1_000_000, 32), 10)
    for name, step in [("a second pass", None), ("a resume at step 1,000,000", 10**6)]:
        dataset = feeder.dataset("train", start_step=step)
        taken = seconds(lambda dataset=dataset: next(iter(dataset)), 9)
        yield f"first batch of {name}, 1 million rows", f"{taken * 1e3:.0f} ms"


def construction():
    frame = cases.mixed_frame(5_000_000)
    used = extra_megabytes(lambda: DataFeeder(frame, by_column=True))
    drain = drainer(DataFeeder(frame, by_column=True, batch_size=256).dataset("train"))
    times = medians({"make": lambda: DataFeeder(frame, by_column=True), "pass": drain}, 3)
    result = f"{times['make']:.2f} s and {used}; one pass takes {times['pass']:.2f} s"
    yield "construction: 5 million rows, 40 columns (1.4 GB of numbers)", result


def scaling():
    times = {}
    for n in (1_000_000, 10_000_000):
        x, y = cases.table(n, 32)
        times[n] = seconds(lambda x=x, y=y: one_pass(DataFeeder(x, y, 10, 256)))
    yield "time for 10 million rows, against 1 million", f"{times[10**7] / times[10**6]:.1f}×"
    taken = seconds(lambda: list(DataFeeder(x, y, 10).kfold(5, stratify=True)), 1)
    yield "5 stratified folds over 10 million rows", f"{taken:.1f} s"


def window_memory():
    x, y = cases.table(2_000_000, 14)
    used = extra_megabytes(lambda: one_pass(DataFeeder(x, y, 10, 256).windows(100)))
    yield "extra memory: 2 million windows of 100 rows (11 GB if stored)", used


def stream_memory():
    row = np.ones(32, "f4")
    for n in (2_000_000, 20_000_000):
        feeder = StreamingDataFeeder(lambda n=n: ((row, 1) for _ in range(n)), None, 10, 128)
        used = extra_megabytes(lambda feeder=feeder: one_pass(feeder))
        yield f"extra memory: a stream of {n // 10**6} million rows", used


def dask_memory(gigabytes):
    n = gigabytes * 10**9 // 512
    x = da.arange(n, chunks=65_536, dtype="f8")[:, None] + np.linspace(0, 1, 64)
    used = extra_megabytes(lambda: one_pass(DaskDataFeeder(x, batch_size=1024, dtype="float32")))
    yield f"extra memory: {gigabytes} GB in dask, 32 MiB chunks, default buffer", used


def partitions():
    each = {}
    for count in (1000, 10_000):
        x = da.random.default_rng(0).random((count * 100, 16), chunks=(100, 16))
        each[count] = seconds(lambda x=x: one_pass(DaskDataFeeder(x, batch_size=256)), 1) / count
    result = " and ".join(f"{own * 1e3:.2f} ms" for own in each.values())
    yield "time per partition: 1,000 and 10,000 partitions", result


def mixing():
    """Ten overlapping classes, stored in class order, in ten times the buffer."""
    rng, n = np.random.default_rng(0), 100_000
    centres, y, y_test = (
        rng.normal(size=(10, 20)) / 2,
        np.arange(n) * 10 // n,
        np.arange(10_000) % 10,
    )
    x, x_test = (centres[own] + rng.normal(size=(len(own), 20)) for own in (y, y_test))
    feeders = {"exact shuffle": DataFeeder(x, y, 10, 128)}
    for count in (2, 10, 100):
        chunked = da.from_array(x, chunks=(n // 10 // count, 20))
        feeders[f"{count} chunks a buffer"] = DaskDataFeeder(
            chunked, y, 10, 128, shuffle_buffer=n // 10
        )
    for name, feeder in feeders.items():
        scores = []
        for seed in range(3):
            keras.utils.set_random_seed(seed)
            model = keras.Sequential(
                [keras.layers.Dense(64, "relu"), keras.layers.Dense(10, "softmax")]
            )
            model.compile("adam", "categorical_crossentropy")
            dataset = feeder.with_options(random_state=seed).dataset("train")
            model.fit(dataset, epochs=2, shuffle=False, verbose=0)
            scores.append((np.argmax(model(x_test), axis=1) == y_test).mean())
        yield f"accuracy on class-sorted data: {name}", f"{np.mean(scores):.1%}"


BUDGETS = {
    job.__name__: job
    for job in (array_memory, latency, construction, scaling, window_memory, stream_memory)
}
BUDGETS |= {"dask_8": lambda: dask_memory(8), "dask_80": lambda: dask_memory(80)}
BUDGETS |= {"partitions": partitions, "mixing": mixing}

if __name__ == "__main__":
    if len(sys.argv) == 2:
        for title, result in BUDGETS[sys.argv[1]]():
            print(f"| {title} | {result} |", flush=True)
    else:
        for name in sys.argv[1:] or BUDGETS:
            subprocess.run([sys.executable, "-m", "benchmarks.budgets", name], check=True)
