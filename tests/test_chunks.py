"""What dask, HDF5 and Zarr have in common: how well they mix, and what a buffer holds."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import zarr
from support import assert_same, numbered

from tffeed import DaskDataFeeder, DataError, DataFeeder, make_feeder

N = 8000
WIDE = (N, 40_000)  # Five default buffers, of which none is stored.
SORTED = np.arange(N) * 10 // N


def sequences(labels):
    return [[label] * (row % 4) for row, label in enumerate(labels.tolist())]


def wide(library, rows, folder):
    if library == "dask":
        return da.zeros(WIDE, chunks=(rows, -1), dtype="f4")
    if library == "zarr":
        return zarr.create_array({}, shape=WIDE, chunks=(rows, WIDE[1]), dtype="f4")
    return h5py.File(folder / "x.h5", "w").create_dataset("x", WIDE, "f4", chunks=(rows, WIDE[1]))


def first_rows(feeder):
    """The last batch, which needs only a little of one buffer."""
    return next(feeder.batches("train", start_step=len(feeder) - 1)).index.tolist()


@pytest.mark.parametrize("library", ["dask", "hdf5", "zarr"])
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (SORTED, {"n_classes": 10}),
        (SORTED > 8, {}),
        (SORTED.astype(str), {"n_classes": 10}),
        (np.random.default_rng(0).permutation(1000).repeat(8), {"n_classes": 1000}),
        (np.eye(10)[SORTED], {}),
        (np.linspace(0, 1, N), {}),
        (sequences(SORTED), {"n_classes": 10, "pad_value": 0}),
    ],
)
def test_sorted_labels_in_large_chunks_are_refused(library, y, options, tmp_path):
    feeder = make_feeder(wide(library, 800, tmp_path), y, **options)
    with pytest.raises(DataError, match=r"sorted or grouped by y.*cache\(\)"):
        next(feeder.batches("train"))


@pytest.mark.parametrize(
    ("y", "rows"),
    [
        (np.random.default_rng(0).permutation(SORTED), 200),
        (np.random.default_rng(0).integers(3000, size=N), 200),
        (np.random.default_rng(0).normal(size=(N, 3)), 200),
        (np.arange(N) % 200, 200),
        (SORTED, 10),
    ],
)
def test_data_that_mixes_keeps_its_order(y, rows):
    feeder = DaskDataFeeder(wide("dask", rows, None), y, batch_size=4)
    assert first_rows(feeder) == first_rows(feeder.with_options(shuffle_buffer="256MiB"))


def test_mixed_sequences_of_labels_are_not_refused():
    y = sequences(np.random.default_rng(0).permutation(SORTED))
    assert first_rows(DaskDataFeeder(wide("dask", 200, None), y, 10, 4, pad_value=0))


def test_many_classes_need_many_chunks():
    x = da.zeros((10 * N, 4000), chunks=(100, -1), dtype="f4")
    with pytest.raises(DataError, match="sorted"):
        first_rows(DaskDataFeeder(x, np.arange(10 * N) // 400))
    assert first_rows(DaskDataFeeder(x, np.arange(10 * N) // N))


def test_a_buffer_that_is_asked_for_is_obeyed():
    feeder = DaskDataFeeder(wide("dask", 200, None), SORTED, batch_size=4)
    with pytest.raises(DataError, match="sorted"):
        first_rows(feeder)
    assert len(first_rows(feeder.with_options(shuffle_buffer="256MiB"))) == 4
    assert first_rows(feeder.with_options(shuffle=False)) == list(range(N - 4, N))


@pytest.mark.parametrize("library", ["hdf5", "zarr"])
@pytest.mark.parametrize("left", [11, 15])
def test_a_stored_array_that_shrinks(library, left, tmp_path):
    x, _ = numbered(20)
    if library == "hdf5":
        stored = other = h5py.File(tmp_path / "x.h5", "w").create_dataset(
            "x", data=x, chunks=(5, 2)
        )
    else:
        stored, other = zarr.create_array(tmp_path, data=x, chunks=(5, 2)), zarr.open(tmp_path)
    feeder = DataFeeder(stored, shuffle_buffer=5)
    other.resize((left, 2))
    with pytest.raises(DataError, match=f"x has {left} rows, but .* 20"):
        feeder.to_numpy()


def peak_mebibytes(feeder):
    tracemalloc.start()
    try:
        assert sum(len(batch.index) for batch in feeder.batches("train")) == feeder.n_samples
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("library", ["hdf5", "zarr"])
@pytest.mark.parametrize("short", [0, 300])
def test_rows_of_varying_size_fill_no_more_than_the_buffer(library, short, tmp_path):
    """32 MB, of which the first rows may give no hint."""
    text = np.array([str(n).ljust(8 if n < short else 16_000) for n in range(2000)], object)
    if library == "hdf5":
        x = h5py.File(tmp_path / "x.h5", "w").create_dataset("x", data=text)
    else:
        x = zarr.create_array(tmp_path, shape=text.shape, chunks=(20,), dtype=str)
        x[:] = text
    feeder = DataFeeder(x, batch_size=10, shuffle_buffer="1MiB")
    first = next(feeder.batches("train"))
    assert [int(row) for row in first.x] == first.index.tolist()
    assert peak_mebibytes(feeder) < 28


def test_sparse_chunks_stay_sparse_in_the_buffer():
    rows = np.arange(2000)
    matrix = scipy.sparse.csr_matrix((rows + 1.0, (rows, rows * 7)), (2000, 50_000))
    feeder = DaskDataFeeder(da.from_array(matrix, (1000, -1), asarray=False), batch_size=8)
    first = next(feeder.batches("train"))
    assert_same(first.x, matrix[first.index].toarray().astype("f4"))
    assert peak_mebibytes(feeder) < 150  # A chunk is 190 when it is dense.


@pytest.mark.parametrize("width", [2, 100_000])
def test_some_chunks_are_sparse_and_some_dense(width):
    x = np.eye(20, width, dtype="f4")
    chunks = da.from_array(x, (10, -1)).map_blocks(
        lambda part: scipy.sparse.csr_matrix(part) if part[0, 0] else part, meta=x[:0]
    )
    assert_same(DaskDataFeeder(chunks).to_numpy().x, x)


def test_partitions_with_sparse_columns():
    x = np.eye(4000, 300, dtype="f4")
    frame = dd.from_pandas(pd.DataFrame(x).astype(pd.SparseDtype("f4", 0)), 2)
    for batch in DaskDataFeeder(frame, batch_size=500).batches("train"):
        assert_same(batch.x, x[batch.index])


def test_batches_keep_their_values_when_buffers_are_used_again():
    x = np.arange(40_000 * 8, dtype="f4").reshape(-1, 8)
    lazy = da.from_array(x, chunks=((1000, 3000, 2000, 4000) * 4, 8))
    feeder = DaskDataFeeder(lazy, batch_size=500, shuffle_buffer=9000)
    unfinished = feeder.batches("train")
    kept = [next(unfinished)]
    for mode in ("train", "eval", "train"):
        kept += feeder.batches(mode)
    kept += unfinished
    assert len(kept) == 4 * 80
    for batch in kept:
        np.testing.assert_array_equal(batch.x, x[batch.index])


@pytest.mark.parametrize("source", ["dask", "query"])
def test_other_columns_get_chunks_of_their_own(source, tmp_path):
    """The chunks decide the seeded order, so it must not depend on what was fed before."""
    rows = np.arange(60)
    if source == "dask":
        make = DaskDataFeeder
        x = {name: da.from_array(np.c_[(rows,) * n], (n, n)) for name, n in (("a", 5), ("b", 12))}
    else:
        make, x = DataFeeder, {}
        for name, n in (("a", 5), ("b", 12)):
            table = pa.table({name + str(at): rows for at in range(n)})
            pq.write_table(table, tmp_path / name, row_group_size=n)
            x[name] = pyarrow.dataset.dataset(tmp_path / name)
    columns = ["a" if source == "dask" else "a0"]

    def order(feeder):
        return np.concatenate([batch.index for batch in feeder.batches("train")]).tolist()

    both = make(x, random_state=0, shuffle_buffer=20)
    fresh = make(x, random_state=0, shuffle_buffer=20, columns=columns)
    assert order(both) != (wanted := order(fresh))
    both.epoch = 0
    assert order(both.with_options(columns=columns)) == wanted
