"""Other libraries' objects, as cells and as whole arrays."""

from pathlib import Path, PurePosixPath

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import xarray as xr
from PIL import Image
from support import assert_same, leaves

from tffeed import DaskDataFeeder, DataError, DataFeeder, StreamingDataFeeder, make_feeder


def as_series(cells):
    return pd.Series(cells, dtype=object)


HOLDERS = {
    "list": DataFeeder,
    "series": lambda cells, **options: DataFeeder(as_series(cells), **options),
    "rows": lambda cells, **options: StreamingDataFeeder(iter(cells), **options),
    "chunks": lambda cells, **options: make_feeder(iter([cells]), chunked=True, **options),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_paths_are_text(holder):
    feeder = HOLDERS[holder]([Path("é.png"), "b", None, PurePosixPath("c/d")], fill="")
    assert feeder.to_numpy().x.tolist() == ["é.png".encode(), b"b", b"", b"c/d"]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 4, 5, 3)])
def test_images_are_uint8_arrays(holder, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    x = HOLDERS[holder](list(map(Image.fromarray, pixels))).to_numpy().x
    assert x.dtype == np.uint8 and np.array_equal(x, pixels)


GRID = np.arange(24, dtype=np.float32).reshape(6, 4)


@pytest.mark.parametrize("lazy", [False, True])
def test_xarray(lazy):
    data = xr.Dataset({"t": (("day", "lat"), GRID), "rain": ("day", np.arange(6))})
    data = data.chunk(day=2, lat=2) if lazy else data
    for feeder in (make_feeder(data.t, data.rain), make_feeder(data, target="rain")):
        assert isinstance(feeder, DaskDataFeeder if lazy else DataFeeder)
        batch = feeder.to_numpy()
        assert_same(leaves(batch.x)[0], GRID)
        assert batch.y.tolist() == list(range(6))
    chunks = StreamingDataFeeder(iter([data.isel(day=[0, 1]), data.isel(day=[2])]), chunked=True)
    assert_same(chunks.to_numpy().x["t"], GRID[:3])


def test_xarray_rows_must_belong_together():
    square = xr.DataArray(GRID[:4], {"day": range(4)}, ("day", "lat"))
    with pytest.raises(DataError, match="transpose"):
        DataFeeder(xr.Dataset({"a": square, "b": square.T}))
    with pytest.raises(DataError, match="different coordinates along 'day'"):
        DataFeeder(square, square[::-1, 0])


@pytest.mark.parametrize("dense", [GRID % 3, GRID.reshape(6, 2, 2) % 3, np.int32([0, 5, 0, 7])])
def test_sparse_tensors(dense):
    sparse, expected = tf.sparse.from_dense(dense), DataFeeder(dense).to_numpy().x
    batch = next(make_feeder(sparse).batches("train"))
    assert_same(batch.x, expected[batch.index])
    assert_same(make_feeder(iter([sparse]), chunked=True).to_numpy().x, expected)
    rows = make_feeder(map(tf.sparse.from_dense, expected))
    assert_same(rows.to_numpy().x, expected)


def test_tensors_that_numpy_cannot_take():
    torch = pytest.importorskip("torch")
    grid = torch.tensor(GRID)
    for x in (grid.bfloat16(), grid.clone().requires_grad_(), grid.to_sparse()):
        assert_same(DataFeeder(x).to_numpy().x, GRID)
        assert_same(StreamingDataFeeder(iter([x, x]), chunked=True).to_numpy().x[6:], GRID)
    assert_same(StreamingDataFeeder(iter(grid.bfloat16())).to_numpy().x, GRID)


def test_what_cannot_be_read_names_the_way():
    async def rows():
        yield 1.0

    for source in (rows, rows(), lambda: rows()):
        for feeder in (make_feeder, DataFeeder, StreamingDataFeeder):
            with pytest.raises(TypeError, match="StreamingDataFeeder"):
                feeder(source).to_numpy()
    with pytest.raises(TypeError, match="Convert it to an array"):
        make_feeder(object())


def test_rectilinear_chunks():
    zarr = pytest.importorskip("zarr", "3.2")
    with zarr.config.set({"array.rectilinear_chunks": True}):
        array = zarr.create_array({}, shape=(6, 4), dtype="f4", chunks=[[1, 3, 2], [4]])
        array[:] = GRID
        assert_same(DataFeeder(array).to_numpy().x, GRID)


def tables(table, folder):
    """One Arrow table as each kind of source, in pieces of two rows."""
    pq.write_table(table, file := folder / "table.parquet", row_group_size=2)
    typed = table.to_pandas(types_mapper=pd.ArrowDtype)
    return {
        "arrow": table,
        "polars": pl.from_arrow(table),
        "pandas": table.to_pandas(),
        "typed pandas": typed,
        "dask": dd.from_pandas(typed, chunksize=2),
        "dataset": ds.dataset(file),
        "lazy": pl.scan_parquet(file),
        "stream": lambda: iter(table.to_batches(2)),
    }


def test_structs_are_nested_dicts(tmp_path):
    cells = [{"age": at, "home": {"town": town}} for at, town in enumerate("abc")]
    table = pa.table({"who": [cells[0], None, *cells[1:]], "n": [1, 2, 3, 4]})
    for name, source in tables(table, tmp_path).items():
        feeder = make_feeder(source, target="n", by_column=True, fill={"age": 9, "town": "?"})
        for x in (feeder.to_numpy().x, feeder.with_data(table).cache().to_numpy().x):
            assert x["who"]["age"].tolist() == [[0], [9], [1], [2]], name
            assert x["who"]["home"]["town"].tolist() == [b"a", b"?", b"b", b"c"], name
        assert make_feeder(source, columns=["n"]).to_numpy().x.tolist() == [[1], [2], [3], [4]]
        with pytest.raises(DataError, match=r"x\['who'\] is a struct.*by_column"):
            make_feeder(source).to_numpy()


def test_lists_whose_first_chunk_is_null(tmp_path):
    table = pa.table({"ids": [None, None, [1, 2], [3]], "tags": [None, None, ["a"], ["b", "c"]]})
    options = {"by_column": True, "fill": {"ids": 7, "tags": "?"}, "pad_value": 0}
    for name, source in tables(table, tmp_path).items():
        x = make_feeder(source, **options).to_numpy().x
        assert_same(x["ids"], np.int64([[7, 0], [7, 0], [1, 2], [3, 0]]))
        assert x["tags"].tolist() == [[b"?", b""], [b"?", b""], [b"a", b""], [b"b", b"c"]], name


def test_untyped_gaps_at_the_start_of_a_stream():
    def feed(cells, **options):
        chunks = iter([{"c": [None, None]}, {"c": cells}])
        return StreamingDataFeeder(chunks, chunked=True, **options).to_numpy().x["c"].tolist()

    assert feed(["a"], fill="?") == feed(["a"], fill="?", dtype="string") == [b"?", b"?", b"a"]
    assert feed([[1, 2]], fill=7, pad_value={"c": 0}, dtype="int64") == [[7, 0], [7, 0], [1, 2]]
    for cells, pad in ((["a"], None), ([[1, 2]], 0), ([[1, 2]], {"c": 0})):
        with pytest.raises(DataError, match="dtype"):
            feed(cells, fill=7, pad_value=pad)
