"""Prints the seconds to learn from a Parquet folder, and to read it, under a cap. Linux only."""

import resource
import statistics
import sys
import time

import dask.dataframe as dd

from tffeed import DaskDataFeeder

CAP = 3 << 29  # It counts addresses, and so threads' stacks and malloc's reserves too.


def learn(folder):
    DaskDataFeeder(dd.read_parquet(folder), target="late", prepare="auto").learn()


def read(folder):
    sizes = dd.read_parquet(folder).map_partitions(lambda part: part.memory_usage().sum())
    return sizes.compute().sum()


def main(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    size, times = read(folder), {learn: [], read: []}
    assert size > 2 * CAP
    for job in [learn, read] * 3:
        start = time.perf_counter()
        job(folder)
        times[job].append(time.perf_counter() - start)
    note = f"{size / 2**30:.1f} GiB under a cap of {CAP / 2**30} GiB"
    print(*map(statistics.median, times.values()), note)


if __name__ == "__main__":
    main(sys.argv[1])
