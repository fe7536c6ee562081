import gc
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import ROOT, assert_same, flat, numbered, run_python

from tffeed import DataError, DataFeeder, StreamingDataFeeder, load

X, Y = numbered(10)


def everything():
    frame = pd.DataFrame({"a": [0.5, np.nan, 2], "b": [1, 2, 3]})
    x = {"../table": frame, "text": ["ü", "", "b"], "tokens": [["a"], [], ["b", "c"]]}
    y = {"class": ["v", None, "u"], "steps": [[1.5], [], [2, 3]]}
    options = {"n_classes": {"class": 2}, "ignore_label": {"class": np.nan}, "fill": -1}
    return DataFeeder(x, y, pad_value=0, sample_weight=[1, 2, 3], **options).subset([2, 0, 1])


def test_a_cache_holds_everything(tmp_path):
    feeder, folder = everything(), tmp_path / "new" / "cache"
    for cached in (feeder.cache(folder), load(folder)):
        assert_same(cached.to_numpy(), feeder.to_numpy())
        assert (cached.path, cached.encoding) == (folder, feeder.encoding)
    assert not [file for file in tmp_path.rglob("*") if "table" in file.name]
    assert_same(load(folder, one_hot=False).to_numpy().y["class"], np.array([0, 1, 0]))


def test_a_cache_of_format_version_1_opens():
    assert_same(load(ROOT / "tests" / "data" / "cache-v1").to_numpy(), everything().to_numpy())


def test_a_stream_gains_a_length_and_an_exact_shuffle():
    rows = ((f"row {i}", i % 3) for i in range(50_000))
    stream = StreamingDataFeeder(rows, n_classes=3, batch_size=100, output_map=lambda y: -y)
    cached = stream.cache()
    assert len(cached) == 500
    batch = next(cached.batches("train", start_step=499))
    assert batch.x.tolist() == [f"row {i}".encode() for i in batch.index]
    assert_same(batch.y, -np.eye(3, dtype="f4")[batch.index % 3])
    assert np.ptp(batch.index) > 40_000
    assert load(cached.path).to_numpy().y.min() == 0


def test_bfloat16():
    feeder = DataFeeder(X, dtype="bfloat16")
    assert_same(feeder.cache().to_numpy().x, feeder.to_numpy().x)


def test_a_temporary_cache_goes_with_its_last_user():
    cached = DataFeeder(X, Y).cache()
    folder, dataset = cached.path, cached.subset([1, 2]).dataset("eval")
    del cached
    gc.collect()
    assert folder.exists()
    assert len(list(dataset)) == 1
    del dataset
    gc.collect()
    assert not folder.exists()


def test_temporary_caches_are_removed_at_exit(tmp_path):
    code = "import tffeed; kept = tffeed.DataFeeder([1]).cache(); print(kept.path.parent)"
    assert run_python(code, TMPDIR=str(tmp_path)).stdout.strip() == str(tmp_path)
    assert not list(tmp_path.iterdir())


def test_overwriting(tmp_path):
    old = DataFeeder(X).cache(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        DataFeeder(X).cache(tmp_path)
    old.subset([3]).cache(tmp_path, overwrite=True)
    assert flat(load(tmp_path).batches("eval")) == [3]
    assert_same(old.to_numpy().x, X)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("overwrite", [False, True])
def test_writers_take_turns(tmp_path, overwrite):
    start = threading.Barrier(4)

    def write(value):
        feeder = DataFeeder(np.full(100_000, value))
        start.wait()
        try:
            assert set(feeder.cache(tmp_path / "c", overwrite=overwrite).to_numpy().x.flat) == {
                value
            }
        except FileExistsError as error:
            assert "holds a cache already" in str(error)
            return None
        return value

    with ThreadPoolExecutor(4) as pool:
        winners = set(pool.map(write, range(4))) - {None}
    assert len(winners) == (4 if overwrite else 1)
    assert load(tmp_path / "c").to_numpy().x[0, 0] in winners
    assert len(list((tmp_path / "c").iterdir())) == 2


def test_a_reader_during_an_overwrite(tmp_path):
    feeders = [DataFeeder({str(key): [value] for key in range(20)}) for value in range(10)]
    feeders[0].cache(tmp_path)
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [each.cache(tmp_path, overwrite=True) for each in feeders])
        while not writer.done():
            assert len({x.item() for x in load(tmp_path).to_numpy().x.values()}) == 1
        writer.result()


def test_more_columns_than_a_process_may_open_files():
    code = """
        import resource, tffeed
        x = {str(key): ["a", str(key)] for key in range(100)}
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        cached = tffeed.DataFeeder(x).cache()
        print(tffeed.load(cached.path).to_numpy().x["99"].tolist())
    """
    assert run_python(code).stdout.strip() == "[b'a', b'99']"


def test_a_temporary_cache_is_unmapped_before_it_is_removed():
    code = """
        import gc, sys, psutil, tffeed
        def report(event, arguments):
            if event == "shutil.rmtree":
                print(sum(str(arguments[0]) in m.path for m in psutil.Process().memory_maps()))
        sys.addaudithook(report)
        for keep in (False, True):
            cached = tffeed.DataFeeder({"a": [1, 2], "b": ["u", "v"]}).cache()
            batches = list(cached.batches("eval")), list(cached.subset([1]).batches("train"))
            if not keep:
                del cached
                gc.collect()
    """
    assert run_python(code).stdout.split() == ["0", "0"]


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_other_peoples_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(FileExistsError, match="something other"):
            DataFeeder(X).cache(path, overwrite=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "{}")]


FAILING = """
    import os, resource, signal, sys, tffeed
    def rows():
        yield from range(100_000)
        if sys.argv[2] == "kill":
            os.kill(os.getpid(), 9)
    if sys.argv[2] == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    tffeed.StreamingDataFeeder(rows).cache(sys.argv[1], overwrite=True)
"""


@pytest.mark.parametrize("failure", ["kill", "full disk"])
def test_a_cache_appears_whole_or_not_at_all(tmp_path, failure):
    assert run_python(FAILING, tmp_path, failure, check=False).returncode
    with pytest.raises(FileNotFoundError, match="no cache"):
        load(tmp_path)
    DataFeeder(X).cache(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    assert run_python(FAILING, tmp_path, failure, check=False).returncode
    assert_same(load(tmp_path).to_numpy().x, X)


def test_every_truncated_file_is_noticed(tmp_path):
    good = everything().cache()
    for file in good.path.rglob("*.*"):
        shutil.copytree(good.path, tmp_path, dirs_exist_ok=True)
        (tmp_path / file.relative_to(good.path)).write_bytes(file.read_bytes()[:-1])
        with pytest.raises(DataError, match="damaged"):
            load(tmp_path)
        assert DataFeeder(X).cache(tmp_path, overwrite=True).n_samples == 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3.*Upgrade"),
        ({"rows": 10**15}, r"shape \(10,\), but manifest.json says"),
        ({"data": "../elsewhere"}, "not the name of a data folder"),
        ({"stored": [1]}, "not all of x"),
    ],
)
def test_a_manifest_that_lies(tmp_path, change, message):
    DataFeeder(X, Y).cache(tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(DataError, match=message):
        load(tmp_path)


def test_a_cache_keeps_its_encoding(tmp_path):
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4], "t": ["u", "v"]})
    DataFeeder(frame, target="t", n_classes=2).cache(tmp_path)
    served = load(tmp_path).with_data(frame[["b", "a"]])
    assert_same(served.to_numpy().x, np.float32([[1, 3], [2, 4]]))
    for option in ({"n_classes": 3}, {"sample_weight": [1, 1]}):
        with pytest.raises(ValueError, match="cannot be set"):
            load(tmp_path, **option)


@pytest.mark.parametrize("terminal", [False, True])
def test_long_passes_show_progress_on_a_terminal(terminal):
    code = """
        import sys, time, tffeed
        sys.stderr.isatty = lambda: sys.argv[1] == "True"
        def rows():
            for row in range(8):
                time.sleep(0.2)
                yield row
        tffeed.StreamingDataFeeder(rows, batch_size=1).cache()
    """
    assert ("Caching" in run_python(code, terminal).stderr) == terminal
