"""Long runs that look for leaks and hangs. It exits with an error if it finds one.

python -m benchmarks.soak [leaks | exits | workers]
"""

import gc
import itertools
import os
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import psutil

from tests.leftovers import leave_reading
from tests.support import leave_mid_pass, own_threads
from tffeed import make_feeder

X, Y = np.ones((2000, 64)), np.arange(2000) % 10
SOURCES = {
    "arrays": lambda: (X.copy(), Y),
    "stream": lambda: (lambda x=X.copy(): iter(x), Y),  # noqa: B008
    "dask": lambda: (da.from_array(X.copy(), chunks=500, name=False), Y),
}


def levels():
    gc.collect()
    time.sleep(0.3)
    process = psutil.Process()
    megabytes = process.memory_info().rss >> 20
    return np.array([megabytes, process.num_threads(), process.num_fds(), len(own_threads())])


def stays_flat(title, job, times):
    for _ in range(times // 5):
        job()
    before = levels()
    for _ in range(times):
        job()
    megabytes, threads, files, own = levels() - before
    print(f"{title} × {times}: {megabytes:+} MiB, {threads:+} threads, {files:+} files", flush=True)
    return megabytes < 30 and threads <= 2 and files <= 0 and own <= 0


def leaks():
    for name, data in SOURCES.items():
        feeder = make_feeder(*data(), n_classes=10, batch_size=500)
        dataset = feeder.dataset("train")

        def dropped(data=data):
            next(iter(make_feeder(*data(), n_classes=10).dataset("train", epochs=None)))

        def together(feeder=feeder):
            with ThreadPoolExecutor(4) as pool:
                rows = pool.map(lambda _: sum(len(y) for _, y in feeder.dataset("train")), range(4))
            assert list(rows) == [2000] * 4

        yield stays_flat(f"{name}: an epoch", lambda dataset=dataset: list(dataset), 2000)
        yield stays_flat(f"{name}: a feeder dropped mid-pass", dropped, 500)
        yield stays_flat(f"{name}: four passes at once", together, 50)


def exits():
    ways = {"exit": 50, "interrupt": 25, "interrupt batches": 25}
    for source, (how, times) in itertools.product(SOURCES, ways.items()):
        with ThreadPoolExecutor(2) as pool:
            delays = np.linspace(0, 0.2, times)
            runs = list(pool.map(leave_mid_pass, [source] * times, [how] * times, delays))
        failures = [errors for clean, errors in runs if not clean]
        print(
            f"{source}, {how}: {times - len(failures)} of {times} clean", *failures[:1], flush=True
        )
        yield not failures


def workers():
    def make():
        return make_feeder(Y, Y, read=lambda row: np.full(1_000, row, np.float32), workers=2)

    def dropped():
        next(make().batches("train"))

    def leftovers():
        shared = os.listdir("/dev/shm") if os.path.isdir("/dev/shm") else []
        return {*psutil.Process().children(), *shared}

    dropped()  # The trackers that this starts last as long as the process.
    levels()
    before, feeder = leftovers(), make()
    yield stays_flat("workers: an epoch", lambda own=feeder: deque(own.batches("train"), 0), 100)
    del feeder
    yield stays_flat("workers: a feeder dropped mid-pass", dropped, 25)
    print(f"workers: left by dropped feeders: {(left := leftovers() - before) or 'nothing'}")
    yield not left
    for how in ("exit", "interrupt", "kill"):
        with ThreadPoolExecutor(2) as pool:
            failures = list(
                filter(None, pool.map(leave_reading, [how] * 20, np.linspace(0, 0.2, 20)))
            )
        print(f"workers, {how}: {20 - len(failures)} of 20 clean", *failures[:1], flush=True)
        yield not failures


JOBS = {job.__name__: job for job in (leaks, exits, workers)}

if __name__ == "__main__":
    jobs = [JOBS[name] for name in sys.argv[1:] or JOBS]
    verdicts = [verdict for job in jobs for verdict in job()]
    sys.exit(not all(verdicts))
