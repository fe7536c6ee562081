import collections
import os
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from fsspec.implementations.local import LocalFileSystem
from support import assert_same, flat, numbered, order

import tffeed.stores.dask.graph
from tffeed import DaskDataFeeder, DataError, DataFeeder

X, Y = numbered(60)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "id": Y, "t": np.repeat(list("wvu"), 20)})
CALLS, LOCK = collections.Counter(), threading.Lock()


@pytest.fixture(autouse=True)
def _forget_calls():
    CALLS.clear()


def count(key):
    with LOCK:
        CALLS[key] += 1


def partition(number):
    count(number)
    return FRAME[10 * number : 10 * number + 10]


def counted_frame():
    return dd.from_delayed([dask.delayed(partition)(i) for i in range(6)], meta=FRAME[:0])


def counted_block(block, block_id=None):
    count(block_id[0])
    return block


def counted_array():
    return da.from_array(X, chunks=(10, 2)).map_blocks(counted_block, meta=X[:0])


def test_each_partition_is_computed_once_an_epoch():
    frame = counted_frame()
    options = {"n_classes": 3, "class_weight": "balanced", "last_batch": "pad", "batch_size": 7}
    feeder = DaskDataFeeder(frame[["a", "b"]], frame["t"], shuffle_buffer=20, **options)
    repr(feeder)
    assert not CALLS
    assert (len(feeder), feeder.classes) == (9, list("uvw"))
    assert list(CALLS.values()) == [1] * 6  # Counting and the label scan share a pass.
    for batch in feeder.batches("train", epochs=2):
        assert_same((batch.x, batch.y.argmax(1)), (X[batch.index], 2 - batch.index // 20))
    assert list(CALLS.values()) == [3] * 6


def test_a_shard_and_a_resumed_pass_compute_only_what_they_need():
    feeder = DaskDataFeeder(counted_array(), batch_size=5)
    rows = flat(feeder.shard(1, 3).batches("train"))
    assert {row // 10: 1 for row in rows} == CALLS and len(CALLS) == 2
    CALLS.clear()
    rows = flat(feeder.with_options(shuffle_buffer=20).batches("train", start_step=9))
    assert {row // 10 for row in rows} == set(CALLS)
    assert sorted(CALLS.values()) == [1, 2]  # The one that is cut shows that its order is fixed.


def test_a_shared_result_is_computed_once():
    x = counted_array()
    feeder = DaskDataFeeder(x - x.mean(0), shuffle_buffer=10)
    for batch in feeder.batches("train", epochs=2):
        assert_same(batch.x, (X - X.mean(0))[batch.index])
    assert list(CALLS.values()) == [3] * 6


def shuffling(frame, how):
    if how == "set_index":
        return frame.set_index("b", divisions=[-59, -50, -40, -30, -20, -10, 0])
    other = dd.from_pandas(FRAME[["id"]].assign(z=1), npartitions=6)
    return frame.merge(other, on="id", broadcast=False)


@pytest.mark.parametrize("how", ["set_index", "merge"])
def test_work_on_the_whole_data_is_done_once_or_refused(how, monkeypatch):
    feeder = DaskDataFeeder(shuffling(counted_frame(), how), target="id", columns=["a"])
    batches = list(feeder.with_options(shuffle_buffer=10).batches("train", epochs=2))
    assert sorted(np.concatenate([batch.y for batch in batches])) == sorted([*Y, *Y])
    assert list(CALLS.values()) == [1] * 6
    monkeypatch.setattr(tffeed.stores.dask.graph, "_MOST_KEPT_BYTES", 100)
    with pytest.raises(ValueError, match=r"\.persist\(\)"):
        len(DaskDataFeeder(shuffling(counted_frame(), how), columns=["a"]))
    persisted = shuffling(counted_frame(), how).persist()
    assert len(DaskDataFeeder(persisted, columns=["a"]).to_numpy().x) == 60


@pytest.fixture
def parquet(tmp_path):
    for number, (start, stop) in enumerate([(0, 5), (5, 5), (5, 30), (30, 40), (40, 60)]):
        FRAME[start:stop].to_parquet(tmp_path / f"{number}.parquet")
    return dd.read_parquet(tmp_path)


@pytest.mark.parametrize(
    "derive",
    [
        lambda frame: frame,
        lambda frame: frame[frame.id > 33],
        lambda frame: frame.sample(frac=0.5),
        lambda frame: frame.random_split([0.5, 0.5])[1],
        lambda frame: frame.partitions[[4, 0, 2]],
        lambda frame: frame.repartition(npartitions=2),
        lambda frame: frame.repartition(npartitions=9),
        lambda frame: frame.assign(a=frame.a.cumsum() - frame.a.max()),
        lambda frame: frame.sort_values("b"),
        lambda frame: frame.persist(),
    ],
)
def test_rows_equal_those_of_compute(parquet, derive):
    frame = derive(parquet)
    expected = frame.compute()
    batch = DaskDataFeeder({"a": frame[["a"]], "t": frame.t}, frame.id).to_numpy()
    assert_same((batch.x["a"], batch.y), (expected[["a"]].to_numpy(), expected.id.to_numpy()))
    assert batch.x["t"].tolist() == [text.encode() for text in expected.t]


def test_parquet_lengths_are_free_and_only_fed_columns_are_read(parquet):
    results = []
    with dask.callbacks.Callback(posttask=lambda key, result, *_: results.append(result)):
        feeder = DaskDataFeeder(parquet, columns=["b"], target="id", batch_size=7)
        assert (len(feeder), results) == (9, [])
        feeder.to_numpy()
    read = {name for result in results if isinstance(result, pd.DataFrame) for name in result}
    assert read == {"b", "id"}


def test_parquet_is_read_without_needless_copies(tmp_path, monkeypatch):
    frame = pd.DataFrame({"a": np.arange(9.0), "b": np.arange(9.0)})
    dd.from_pandas(frame, 2).to_parquet(tmp_path)
    lazy, results = dd.read_parquet(tmp_path), []
    feeder = DaskDataFeeder(lazy)
    assert feeder.n_samples == 9
    with monkeypatch.context() as patch:
        patch.delattr(LocalFileSystem, "_open")  # Arrow opens the files itself.
        with dask.callbacks.Callback(posttask=lambda key, result, *_: results.append(result)):
            assert_same(feeder.to_numpy().x, frame.to_numpy("f4"))
    assert {own._mgr.nblocks for own in results if isinstance(own, pd.DataFrame)} == {2}
    assert lazy.partitions[0].compute()._mgr.nblocks == 1  # The user's own frame is as it was.


def test_a_step_may_write_into_what_was_read_from_parquet(parquet):
    def zeroed(part):
        part.loc[part.a > 30, "a"] = 0
        return part

    frame = parquet[["a", "b"]]
    frame = frame.map_partitions(zeroed, meta=frame.head(0))
    assert_same(DaskDataFeeder(frame).to_numpy().x, frame.compute().to_numpy("f4"))


@pytest.mark.parametrize(
    "y",
    [
        da.from_array(Y, chunks=7),
        da.from_array(Y, chunks=-1),
        da.from_array(np.arange(-9, 60), chunks=4)[da.arange(-9, 60, chunks=4) >= 0],
        dd.from_pandas(pd.Series(Y), npartitions=4),
        Y,
        Y.tolist(),
    ],
)
def test_differing_chunks_are_realigned(y):
    feeder = DaskDataFeeder(da.from_array(X, chunks=(11, 1)), y, shuffle_buffer=20)
    batches = list(feeder.batches("train"))
    assert sorted(flat(batches)) == Y.tolist()
    for batch in batches:
        assert_same(batch[:2], (X[batch.index], batch.index))


def test_what_cannot_be_aligned(parquet):
    with pytest.raises(DataError, match="x has 60 rows but y has 59"):
        DaskDataFeeder(da.from_array(X), Y[1:])
    with pytest.raises(DataError, match="x has 60 rows but y has 26|y has 26 rows but x has 60"):
        len(DaskDataFeeder(parquet[["a"]], parquet[parquet.id > 33].id))
    with pytest.raises(DataError, match="different indexes"):
        DaskDataFeeder(dd.from_pandas(FRAME[["a"]][::-1], npartitions=2), FRAME.id[::-1]).to_numpy()
    with pytest.raises(DataError, match="empty"):
        len(DaskDataFeeder(parquet[parquet.id < 0][["a"]]))


def test_a_partition_that_changes_its_length():
    def growing(number):
        count(number)
        return FRAME[: 5 + CALLS[number]]

    feeder = DaskDataFeeder(dd.from_map(growing, [0, 1], meta=FRAME[:0]), columns=["a"])
    assert feeder.n_samples == 12
    with pytest.raises(DataError, match="has 7 rows, but .* 6"):
        feeder.to_numpy()


@pytest.mark.parametrize("known", [False, True])
def test_one_class_mapping_for_all_partitions(parquet, known):
    labels = parquet.t.astype(pd.CategoricalDtype(list("vwu")) if known else "category")
    feeder = DaskDataFeeder(parquet[["a"]], labels, n_classes=3)
    assert feeder.classes == list("vwu" if known else "uvw")
    assert feeder.decode(feeder.to_numpy().y).tolist() == FRAME.t.tolist()


def test_sorted_classes_are_mixed():
    y = da.from_array(np.repeat(np.arange(10), 1000), chunks=50)
    batches = DaskDataFeeder(y, y, batch_size=100, shuffle_buffer=1000).batches("train")
    assert np.mean([len(set(batch.y)) for batch in batches]) > 7


@pytest.mark.parametrize("library", ["hdf5", "zarr"])
def test_stored_arrays_are_read_in_whole_chunks(library, tmp_path, monkeypatch):
    if library == "hdf5":
        file = h5py.File(tmp_path / "data.h5", "w")
        x = file.create_dataset("x", data=X, chunks=(7, 1), compression="gzip")
        y = file.create_dataset("y", data=FRAME.t.tolist())
    else:
        x, y = zarr.create_array(tmp_path, data=X, chunks=(7, 1)), FRAME.t
    feeder = DataFeeder(x, y, n_classes=3, shuffle_buffer=20)
    reads, read = [], type(x).__getitem__

    def spy(array, rows):
        reads.extend([rows] if array is x else [])
        return read(array, rows)

    monkeypatch.setattr(type(x), "__getitem__", spy)
    for batch in feeder.batches("train"):
        assert_same((batch.x, batch.y.argmax(1)), (X[batch.index], 2 - batch.index // 20))
    assert sorted((rows.start, rows.stop) for rows in reads) == [
        (start, min(start + 7, 60)) for start in range(0, 60, 7)
    ]


def test_on_a_cluster(parquet):
    def feeders():
        array = da.from_array(X, chunks=(5, 2))
        options = {"batch_size": 4, "shuffle_buffer": 10}
        return [
            DaskDataFeeder(parquet[parquet.id > 3], target="t", n_classes=3, **options),
            DaskDataFeeder(array - array.mean(0), Y, **options),
            DaskDataFeeder(parquet.set_index("b"), columns=["a"], target="id", **options),
            DaskDataFeeder(parquet.persist(), columns=["a"], **options),
        ]

    local = feeders()
    expected = [list(feeder.batches("train", epochs=2)) for feeder in local]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        for feeder, batches in zip(feeders() + local, expected * 2, strict=True):
            assert_same(list(feeder.batches("train", start_step=0, epochs=2)), batches)
        with pytest.raises(DataError, match="row 40: 'u'"):
            DaskDataFeeder(parquet, target="t", classes=["w", "v"]).to_numpy()
        imported = client.run(lambda: {"tffeed", "tensorflow"} & set(__import__("sys").modules))
        assert list(imported.values()) == [{"tffeed"}] * 2

        x = da.from_array(np.arange(4000.0), chunks=40)
        wide = DaskDataFeeder(
            (x - x.min())[:, None] * np.ones(2000), batch_size=10, shuffle_buffer=80
        )
        batches = wide.batches("train")
        seen = [next(batches) for _ in range(5)]
        os.kill(next(iter(client.run(os.getpid).values())), 9)
        seen += batches
        assert sorted(flat(seen)) == list(range(4000))
        assert [batch.x[:, 0].tolist() for batch in seen] == order(seen)
    assert order(wide.batches("train", start_step=0)) == order(seen)


def test_an_empty_partition_that_gains_rows():
    def late(number):
        count(number)
        return FRAME[: 5 * (CALLS[number] - 1) if number == 1 else 5]

    for numbers in ([0, 1, 2], [1, 0], [0, 1]):
        CALLS.clear()
        with pytest.raises(DataError, match="has 5 rows, but .* 0"):
            DaskDataFeeder(dd.from_map(late, numbers, meta=FRAME[:0]), columns=["a"]).to_numpy()


def test_arrays_with_a_shuffle_inside_are_refused():
    merged = shuffling(dd.from_pandas(FRAME, 6), "merge")
    with pytest.raises(ValueError, match="Pass the frame"):
        DaskDataFeeder(merged[["a"]].values, merged.id.values).to_numpy()


def test_the_order_does_not_depend_on_what_ran_before():
    x = {"a": da.arange(100, chunks=10), "b": da.ones((100, 4), chunks=25)}
    first, second = (DaskDataFeeder(x, shuffle_buffer=20) for _ in range(2))
    assert len(second.with_options(columns=["a"])) == 4
    assert order(first.batches("train")) == order(second.batches("train"))


def fails_until(block, flag):
    if not flag.exists():
        raise OSError("not yet")
    return block


def test_a_cluster_recovers_from_a_failure_in_shared_work(tmp_path):
    x = da.from_array(X, chunks=10).map_blocks(fails_until, tmp_path / "flag", meta=X[:0])
    feeder = DaskDataFeeder(x - x.mean(0))
    options = {"protocol": "tcp", "processes": False, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        with pytest.raises(OSError, match="not yet"):
            feeder.to_numpy()
        (tmp_path / "flag").touch()
        assert_same(feeder.to_numpy().x, X - X.mean(0))


def halves(**columns):
    return dd.from_pandas(pd.DataFrame(columns), 2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: dd.concat([halves(a=[1.0, 2, 3, 4]), halves(b=[5.0, 6, 7, 8])]),
        lambda: halves(a=[1.0, 2, 3, 4], b=[3, 1, 4, 2]).nlargest(3, "b"),
        lambda: halves(a=[1.0, 2, 3, 4], b=[3, 1, 4, 2]).rolling(2, min_periods=1).mean(),
    ],
)
def test_choosing_columns_keeps_the_rows(build):
    options = {"columns": ["a"], "fill": 0}
    expected = DataFeeder(build().compute(), **options).to_numpy().x
    assert_same(DaskDataFeeder(build(), **options).to_numpy().x, expected)


@pytest.mark.parametrize(
    "reorder",
    [lambda f: f.sort_values("t"), lambda f: f.merge(dd.from_pandas(FRAME[["id"]], 3), on="id")],
)
def test_nothing_is_paired_by_position_with_a_shuffled_frame(reorder):
    frame = reorder(dd.from_pandas(FRAME, 4))
    feeder = DaskDataFeeder(frame, columns=["a"], target="id")
    for pair in (
        lambda: DaskDataFeeder(frame[["a"]], Y).to_numpy(),
        lambda: DaskDataFeeder(frame[["a"]], da.from_array(Y, 20)).to_numpy(),
        lambda: feeder.subset(Y < 9),
        lambda: feeder.split(0.5, 0.5, groups=frame["t"]),
    ):
        with pytest.raises(DataError, match="cannot be paired .*persist"):
            pair()
    assert sum(part.n_samples for part in feeder.split(0.5, 0.5, groups="t")) == 60
    kept = frame.persist()
    batch = DaskDataFeeder(kept[["a"]], kept["id"].compute()).to_numpy()
    assert batch.x.ravel().tolist() == batch.y.tolist()


def test_the_synchronous_scheduler_means_one_thread():
    def noted(block):
        count(threading.get_ident())
        return block

    x = da.from_array(X, chunks=(2, 2)).map_blocks(noted, meta=X[:0])
    with dask.config.set(scheduler="synchronous"):
        assert_same(DaskDataFeeder(x).to_numpy().x, X)
    assert len(CALLS) == 1


@pytest.mark.parametrize(
    "derive",
    [
        lambda f: f.assign(a=f.a / f.t.nunique()),
        lambda f: f[(f.a >= f.a.min()) & f.t.isin(list("uvw"))],
        lambda f: f.assign(a=f.a.cumsum()),
    ],
)
def test_single_values_neither_compute_unfed_columns_nor_move_rows(derive):
    def unfed(values):
        count("unfed")
        return values

    frame = dd.from_pandas(FRAME, 4)
    frame = derive(frame.assign(z=frame.b.map_partitions(unfed, meta=FRAME.b[:0])))
    assert_same(DaskDataFeeder(frame, Y, columns=["a"]).to_numpy().y, Y)
    assert not CALLS
