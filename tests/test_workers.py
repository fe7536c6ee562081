"""Where `read` runs: processes, executors and clusters, and how those fail and end."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import numpy as np
import psutil
import pytest
from leftovers import leave_reading
from support import assert_same, eventually, flat, run_python

from tffeed import DataError, DataFeeder
from tffeed.reading import arena
from tffeed.reading.reader import Reader

IDS = np.arange(40)

pytestmark = pytest.mark.filterwarnings("ignore:Row")


def varied(workers):
    table = np.arange(10_000.0)  # Too large to travel with every task.

    def read(row, rng):
        if row == 7:
            raise KeyError("seven")
        large = np.full((100, 100), table[row]) + rng.random()
        return {"large": large, "varying": np.ones(300 * row), "text": "é" * row}

    options = {"pad_value": {"varying": 0}, "batch_size": 6, "on_error": "skip"}
    return DataFeeder(IDS, IDS, read=read, workers=workers, **options)


def assert_same_as_here(feeder):
    expected = list(varied(None).batches("train", epochs=2))
    assert_same(list(feeder.batches("train", epochs=2)), expected)
    with pytest.raises(DataError, match="Row 7.*KeyError") as caught:
        list(feeder.batches("predict"))
    return caught.value.__cause__


def test_processes_give_the_same_batches_and_their_tracebacks():
    cause = assert_same_as_here(varied(2))
    assert isinstance(cause, KeyError) and ", in read" in cause.__notes__[0]


def test_executors_give_the_same_batches():
    spawn = multiprocessing.get_context("spawn")
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, spawn)):
        with pool:
            assert_same_as_here(varied(pool))


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="only Linux can run out of it")
def test_results_that_shared_memory_cannot_hold_take_the_pipe(monkeypatch):
    monkeypatch.setattr(arena, "_MOST_OF_FREE", 0)
    assert_same_as_here(varied(1))


def test_a_cluster_may_lose_a_worker(tmp_path):
    from distributed import Client

    def read(row):
        if row == 20 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()

    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None, silence_logs=50) as client:
        assert_same_as_here(varied(client))
        pids, rows, *_ = DataFeeder(IDS, IDS, read=read, workers=client).to_numpy()
    assert_same(rows, IDS)
    assert (tmp_path / "died").exists() and os.getpid() not in pids


def test_processes_last_as_long_as_their_feeders():
    feeder = DataFeeder(IDS, read=lambda row: os.getpid(), workers=1)
    part = feeder.with_options(batch_size=4).subset(IDS[:20])
    [pid] = np.unique(feeder.to_numpy()[0]).tolist()
    cached = feeder.cache()
    del feeder
    assert np.unique(part.to_numpy()[0]).tolist() == [pid] != [os.getpid()]
    del part
    assert eventually(lambda: not psutil.pid_exists(pid)) and len(cached)


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="only Linux shows it")
def test_shared_memory_closes_with_its_last_array():
    before, memory = psutil.Process().num_fds(), arena.Arena.create(1 << 20, 0)
    array = memory.allocate((1 << 10,), np.dtype(float))
    memory.remove()
    del memory
    array.fill(1)
    del array
    assert psutil.Process().num_fds() <= before


def test_a_dead_worker_names_its_row_and_is_replaced():
    def read(row):
        return os.kill(os.getpid(), signal.SIGKILL) if row == 33 else row

    feeder = DataFeeder(IDS, IDS, read=read, workers=1, on_error="skip")
    with pytest.raises(DataError, match="died while it read row 33"):
        feeder.to_numpy()
    assert flat(feeder.subset(IDS[:30]).batches("eval")) == list(range(30))


def test_what_cannot_be_pickled_is_refused():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="workers=None"):
        DataFeeder(IDS, read=lambda row: lock.locked(), workers=1)


def test_a_script_needs_no_guard_and_its_workers_no_tensorflow(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, tffeed\n"
        "class Odd(Exception):\n"
        "    def __init__(self, a, b): super().__init__('odd')\n"
        "def read(row):\n"
        "    if row == 5: raise Odd(1, 2)\n"
        "    return 'tensorflow' in sys.modules\n"
        "feeder = tffeed.DataFeeder(range(9), read=read, workers=1, on_error='skip')\n"
        "print(feeder.to_numpy()[0].sum(), feeder.errors)\n"
    )
    code = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    printed = run_python(code, tmp_path / "script.py").stdout
    assert printed.strip() == "0 {5: 'Row 5 cannot be read: Odd: odd'}"


@pytest.mark.parametrize("how", ["exit", "interrupt", "kill"])
def test_nothing_is_left_behind(how):
    assert leave_reading(how) == []


@pytest.mark.parametrize("small_rows", [0, 4])
def test_one_slow_row_idles_nobody_and_read_ahead_is_bounded(small_rows):
    read_rows, seen_meanwhile = [], []

    def read(row):
        if row == 8:
            eventually(lambda: len(read_rows) > 40)
            time.sleep(0.3)
            seen_meanwhile.append(len(read_rows))
        read_rows.append(row)
        return np.zeros(1 << 20 if row >= small_rows else 1, np.uint8)

    with ThreadPoolExecutor(3) as pool:
        feeder = DataFeeder(range(2000), read=read, workers=pool, batch_size=2, pad_value=0)
        with closing(feeder.batches("eval")) as batches:
            assert flat(islice(batches, 10)) == list(range(20))
    assert 40 < seen_meanwhile[0] < 250  # 64 MiB, and what the workers have in hand.


@pytest.mark.skipif(len(psutil.Process().cpu_affinity()) < 2, reason="needs two cores")
def test_own_readers_run_side_by_side_and_share_notes():
    both = threading.Barrier(2, timeout=20)

    class Own(Reader):
        ignore = None

        def read(self, value, notes):
            if value in (8, 9) and not notes:
                both.wait()
            return notes.setdefault("first", value) + (self.ignore or 0)

        def with_ignore_label(self, ignore_label):
            other = Own()
            other.ignore = ignore_label
            return other

    read = {"y": Own(), "x": Own()}
    feeder = DataFeeder(IDS, -IDS, read=read, ignore_label=255, batch_size=2).subset([8, 9])
    assert next(feeder.batches("eval")).y.tolist() == [263, 264]
