"""What the tests share: one data set from every kind of source, and ways to compare batches."""

import itertools
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import tffeed
from tffeed.run import sizing

ROOT = Path(__file__).parent.parent
EXACT = ["arrays", "memmap", "cache"]
CHUNKED = ["hdf5", "zarr", "dask"]
TABLES = EXACT + CHUNKED
SOURCES = [*TABLES, "rows", "chunks"]
MIXES = {"mix": ("arrays", "memmap"), "lazy mix": ("rows", "dask")}
_OF_THE_DATA = {"n_classes", "classes", "ignore_label", "fill"}


def tree_map(function, tree):
    if isinstance(tree, dict):
        return {key: tree_map(function, child) for key, child in tree.items()}
    if isinstance(tree, tuple):
        return tuple(tree_map(function, child) for child in tree)
    return None if tree is None else function(tree)


def leaves(tree):
    found = []
    tree_map(found.append, tree)
    return found


class Maker:
    def __init__(self, source, folder, chunk=4):
        self.source, self.folder, self.chunk = source, Path(folder), chunk
        self._names = itertools.count()
        self.is_stream = source in ("rows", "chunks")

    def __call__(self, x, y=None, *, sample_weight=None, **options):
        if self.source == "cache":
            return tffeed.DataFeeder(x, y, sample_weight=sample_weight, **options).cache()
        if self.is_stream:
            options = {"shuffle": True, "n_samples": len(leaves(x)[0])} | options
            options["chunked"] = self.source == "chunks"
        x, y, sample_weight = tree_map(self._leaf, (x, y, sample_weight))
        return tffeed.make_feeder(x, y, sample_weight=sample_weight, **options)

    def _leaf(self, array):
        if isinstance(array, str):  # A column's name.
            return array
        array, path = np.asarray(array), self.folder / f"leaf{id(self)}-{next(self._names)}"
        chunks = (min(self.chunk, len(array)), *array.shape[1:])
        if self.source == "memmap":
            np.save(f"{path}.npy", array)
            return np.load(f"{path}.npy", mmap_mode="r")
        if self.source == "hdf5":
            import h5py

            return h5py.File(path, "w").create_dataset("leaf", data=array, chunks=chunks)
        if self.source == "zarr":
            import zarr

            return zarr.create_array({}, data=array, chunks=chunks)
        if self.source == "dask":
            import dask.array as da

            return da.from_array(array, chunks=chunks)
        if self.source == "rows":
            return lambda: iter(array)
        if self.source == "chunks":
            return lambda: (array[at : at + self.chunk] for at in range(0, len(array), self.chunk))
        return array


class MixMaker:
    """The same rows as a mix of two sources."""

    is_stream = False

    def __init__(self, source, folder, chunk=4):
        self.source, self.folder, self.chunk = source, folder, chunk

    def __call__(self, x, y=None, *, sample_weight=None, weights=None, **options):
        own = {name: options.pop(name) for name in options.keys() & _OF_THE_DATA}
        cut = -(-len(leaves(x)[0]) * 2 // 5)
        parts = []
        for source, rows in zip(MIXES[self.source], (slice(cut), slice(cut, None)), strict=True):
            *data, weight = tree_map(lambda leaf, rows=rows: leaf[rows], (x, y, sample_weight))
            parts.append(Maker(source, self.folder, self.chunk)(*data, sample_weight=weight, **own))
        return tffeed.mix(parts, weights, **options)


@contextmanager
def small_blocks(wanted=True):
    """Sends a few rows the way that many go: through threads, in several blocks an epoch."""
    with pytest.MonkeyPatch.context() as patch:
        if wanted:
            patch.setattr(sizing, "_FIRST_BYTES", 1)
            patch.setattr(sizing, "_FULL_BYTES", 512)
        yield


def numbered(n):
    """x and y that both tell which row they come from."""
    ids = np.arange(n)
    return np.stack([ids, -ids], axis=1).astype(np.float32), ids


def order(batches):
    return [batch.index.tolist() for batch in batches]


def flat(batches):
    return [row for rows in order(batches) for row in rows]


def assert_same(got, expected):
    """Equal structure, dtypes, shapes and values."""
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        for key in expected:
            assert_same(got[key], expected[key])
    elif isinstance(expected, tuple | list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif expected is None:
        assert got is None
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def element_of(batch):
    parts = tuple(part for part in batch[:3] if part is not None)
    return parts if parts[1:] or isinstance(batch.x, tuple) else batch.x


def assert_dataset_equals_batches(feeder, mode="eval", **request):
    epoch = feeder.epoch
    expected = [element_of(batch) for batch in feeder.batches(mode, **request)]
    feeder.epoch = epoch
    assert_same(list(feeder.dataset(mode, **request).as_numpy_iterator()), expected)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def own_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("tffeed")}


def python_command(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def run_python(code, *arguments, timeout=240, check=True, **environment):
    result = subprocess.run(
        python_command(code, *arguments),
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | environment,
    )
    assert not (check and result.returncode), result.stderr[-3000:]
    return result


def leave_mid_pass(source, how, delay=0):
    """Whether interrupted_worker.py ended as it should, and its stderr."""
    command = [sys.executable, ROOT / "tests" / "interrupted_worker.py", source, how]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        run.stdout.readline()
        time.sleep(delay)
        if how != "exit":
            run.send_signal(signal.SIGINT)
        try:
            errors = run.communicate(timeout=60)[1]
        finally:
            run.kill()
        return run.returncode == (0 if how == "exit" else -signal.SIGINT), errors
