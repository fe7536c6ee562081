"""Python work on each row, beside Keras's PyDataset, PyTorch's DataLoader and Grain.

python -m benchmarks.reading [small | large | waiting | trivial | second ...]

All shuffle, make batches of 32 and keep their workers from epoch to epoch where they can.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tffeed import DataFeeder
from tffeed.core.machine import cores

BATCH = 32
THREADS, WAIT = 32, 0.005


class Rows:
    """A PyTorch-style data set whose rows take `loops` turns of pure Python, or a wait."""

    def __init__(self, n, shape, loops=0, wait=0):
        self.n, self.shape, self.loops, self.wait = n, shape, loops, wait

    def __len__(self):
        return self.n

    def __getitem__(self, row):
        total = 0
        for turn in range(self.loops):
            total += turn * turn
        if self.wait:
            time.sleep(self.wait)
        return np.full(self.shape, row % 100, np.float32), row % 10


class Trivial:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row], self.y[row]


def loops_in(seconds):
    rows = Rows(1, (), 2000)
    return round(2000 * seconds / min(timed(lambda: rows[0]) for _ in range(300)))


def timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def ours(rows, workers):
    feeder = DataFeeder(rows, batch_size=BATCH, workers=workers)
    return lambda: (batch[:2] for batch in feeder.batches("train"))


def py_dataset(rows, **options):
    """Through Keras's adapter, which is what starts the workers in `fit`."""
    import keras
    from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter

    class Batches(keras.utils.PyDataset):
        order = np.random.default_rng(0).permutation(len(rows))

        def __len__(self):
            return -(-len(rows) // BATCH)

        def __getitem__(self, step):
            picks = self.order[step * BATCH : (step + 1) * BATCH].tolist()
            x, y = zip(*map(rows.__getitem__, picks), strict=True)
            return np.stack(x), np.array(y)

    adapter = PyDatasetAdapter(Batches(**options), shuffle=True)

    def epoch():
        adapter.on_epoch_begin()
        yield from adapter.get_numpy_iterator()
        adapter.on_epoch_end()

    return epoch


def data_loader(rows, workers):
    from torch.utils.data import DataLoader

    loader = DataLoader(rows, BATCH, True, num_workers=workers, persistent_workers=workers > 0)
    return lambda: loader


def grain_loader(rows, workers):
    """One endless iterator, since Grain starts its processes anew for each."""
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    data = grain.MapDataset.source(rows).shuffle(0).batch(BATCH).repeat()
    data = data.to_iter_dataset(grain.ReadOptions(num_threads=0))
    batches = iter(data.mp_prefetch(grain.MultiprocessingOptions(workers, 4)))
    return lambda: (next(batches) for _ in range(len(rows) // BATCH))


def race(rows, ways, **others):
    """Rows a second."""
    from benchmarks.race import medians

    sums = {
        name: np.sum([[np.asarray(part).sum(dtype="f8") for part in batch] for batch in way()], 0)
        for name, way in ways.items()
    }
    assert all(np.allclose(own, sums["tffeed"]) for own in sums.values()), sums
    runs = {name: lambda way=way: sum(1 for _ in way()) for name, way in ways.items()}
    return {name: len(rows) / own for name, own in medians(runs | others, 3).items()}


def line(job, speeds, peers, goal):
    peer = max(peers, key=speeds.get)
    others = [f"{name} {own:,.0f}" for name, own in speeds.items() if name not in ("tffeed", peer)]
    print(
        f"| {job} | {speeds['tffeed']:,.0f} | {peer} {speeds[peer]:,.0f} "
        f"| {speeds['tffeed'] / speeds[peer]:.2f}× | {goal}× | {', '.join(others)} |",
        flush=True,
    )


def python_work(job, n, shape, goal):
    rows = Rows(n, shape, loops_in(100e-6))
    ways = {
        "tffeed": ours(rows, cores()),
        "PyDataset": py_dataset(rows),
        "PyDataset in processes": py_dataset(rows, workers=cores(), use_multiprocessing=True),
        "DataLoader": data_loader(rows, cores()),
        "Grain": grain_loader(rows, cores()),
    }
    speeds = race(rows, ways, **{"bare thread": lambda: sum(1 for at in range(n) if rows[at])})
    line(job, speeds, ["PyDataset", "PyDataset in processes"], goal)
    line(job, {name: speeds[name] for name in ("tffeed", "DataLoader", "Grain")}, list(ways)[3:], 1)
    return speeds


def small():
    job = "100 µs of Python, small rows"
    speeds = python_work(job, 6400, (128,), 1.3)
    ideal = {"tffeed": speeds["tffeed"], "cores × bare thread": cores() * speeds["bare thread"]}
    line(job, ideal, ["cores × bare thread"], 0.75)


def large():
    python_work("100 µs of Python, rows of 200 KB", 6400, (128, 128, 3), 2)


def waiting():
    rows = Rows(6400, (128,), wait=WAIT)
    with ThreadPoolExecutor(THREADS) as pool:
        speeds = race(rows, {"tffeed": ours(rows, pool)})
    line("rows that wait 5 ms, 32 threads", speeds | {"ideal": THREADS / WAIT}, ["ideal"], 0.8)


def trivial():
    import torch

    x, y = np.ones((64_000, 128), np.float32), np.arange(64_000) % 10
    tensors = torch.from_numpy(x), torch.from_numpy(y)
    kinds = {"arrays": Trivial(x, y), "tensors": Trivial(*tensors)}
    for kind, rows in (
        kinds | {"a TensorDataset": torch.utils.data.TensorDataset(*tensors)}
    ).items():
        speeds = race(rows, {"tffeed": ours(rows, None), "DataLoader": data_loader(rows, 0)})
        line(f"a trivial `__getitem__` of {kind}", speeds, ["DataLoader"], 1)


def second():
    dataset = DataFeeder(Rows(3200, (128,), loops_in(100e-6)), workers=cores()).dataset("train")
    waits = []
    for _ in range(6):
        start = time.perf_counter()
        batches = iter(dataset)
        next(batches)
        waits.append(time.perf_counter() - start)
        sum(1 for _ in batches)
    print(f"| first batch of a later epoch | {1e3 * np.median(waits[1:]):.0f} ms | | | 100 ms | |")


JOBS = {job.__name__: job for job in (small, large, waiting, trivial, second)}

if __name__ == "__main__":
    print("| job | tffeed, rows/s | fastest peer | ratio | goal | others |\n" + "|---" * 6 + "|")
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
