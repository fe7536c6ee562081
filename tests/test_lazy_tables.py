"""Polars's lazy frames and Arrow's datasets."""

import tempfile
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow.dataset as ds
import pytest
from support import assert_dataset_equals_batches, assert_same, flat

from tffeed import DataError, DataFeeder, make_feeder
from tffeed.stores import queries

IDS = np.arange(60)
FRAME = pl.DataFrame({"id": IDS, "half": IDS / 2, "kind": list("abc") * 20, "user": IDS // 4})
FED = {"columns": ["id", "half"], "target": "kind", "n_classes": 3, "batch_size": 8}
SOURCES = {
    "scan": lambda folder: pl.scan_parquet(folder / "rows.parquet"),
    "csv": lambda folder: pl.scan_csv(folder / "rows.csv"),
    "query": lambda folder: FRAME.lazy().cast({"kind": pl.Categorical}).filter(pl.col("id") < 99),
    "dataset": lambda folder: ds.dataset(folder / "rows.parquet"),
    "csv dataset": lambda folder: ds.dataset(folder / "rows.csv", format="csv"),
    "filtered": lambda folder: ds.dataset(folder / "rows.parquet").filter(ds.field("id") < 99),
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, tmp_path):
    monkeypatch.setattr(queries, "_PIECE_BYTES", 256)
    monkeypatch.setattr(queries, "_SPOOLED_BYTES", 256)
    FRAME.write_parquet(tmp_path / "rows.parquet", row_group_size=7)
    FRAME.write_csv(tmp_path / "rows.csv")


@pytest.mark.parametrize("source", SOURCES)
def test_they_give_what_a_frame_in_memory_does(source, tmp_path):
    lazy, eager = make_feeder(SOURCES[source](tmp_path), **FED), DataFeeder(FRAME, **FED)
    assert (len(lazy), lazy.classes) == (8, list("abc"))
    x, y = eager.to_numpy()[:2]
    batches = list(lazy.with_options(shuffle_buffer=20).batches("train"))
    assert sorted(flat(batches)) == IDS.tolist() != flat(batches)
    for batch in batches:
        assert_same((batch.x, batch.y), (x[batch.index], y[batch.index]))
    for how in ({}, {"groups": "user"}, {"stratify": True}):
        one, other = (feeder.split(0.7, 0.3, **how)[1].to_numpy() for feeder in (lazy, eager))
        assert_same(one[:2], other[:2])
    assert_same(lazy.cache().to_numpy().x, x)
    assert_same(eager.with_data(SOURCES[source](tmp_path)).to_numpy().x, x)
    assert_same(lazy.with_options(columns=["user"]).to_numpy().x, np.float32(IDS[:, None] // 4))
    beside = DataFeeder(SOURCES[source](tmp_path), IDS, columns=["id"]).to_numpy()
    assert beside.x[:, 0].tolist() == beside.y.tolist() == IDS.tolist()


def test_a_dataset_of_them(tmp_path):
    assert_dataset_equals_batches(DataFeeder(SOURCES["scan"](tmp_path), **FED), "eval")


@pytest.mark.parametrize("source", ["scan", "csv"])
def test_only_the_fed_columns_are_computed(source, tmp_path):
    failing = SOURCES[source](tmp_path).with_columns(bad=pl.col("kind").cast(pl.Int64))
    assert DataFeeder(failing, columns=["id"]).to_numpy().x[:, 0].tolist() == IDS.tolist()


def test_a_query_without_an_order_is_fed_but_not_split(tmp_path):
    shuffled = SOURCES["scan"](tmp_path).sort(pl.col("id").shuffle())
    feeder = DataFeeder(shuffled, columns=["id"], target="half")
    x, y = feeder.to_numpy()[:2]
    assert sorted(x[:, 0]) == IDS.tolist() and (x[:, 0] == 2 * y).all()
    with pytest.raises(DataError, match="another order"):
        feeder.split(0.5, 0.5)[0].to_numpy()
    with pytest.raises(DataError, match="another order"):
        DataFeeder(shuffled.select("id"), shuffled.select("half"))


def test_their_rows_can_be_read(tmp_path):
    feeder = DataFeeder(SOURCES["csv"](tmp_path), columns=["id"], read=lambda row: row["id"] + 1)
    assert feeder.to_numpy().x[:, 0].tolist() == (IDS + 1).tolist()


@pytest.mark.parametrize("source", ["scan", "dataset"])
def test_parquet_is_read_where_it_lies(source, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "nowhere"))
    assert DataFeeder(SOURCES[source](tmp_path), **FED).to_numpy().index.tolist() == IDS.tolist()


@pytest.mark.parametrize("source", ["scan", "csv"])
def test_python_objects_in_a_lazy_frame_are_refused_if_fed(source, tmp_path):
    boxed = pl.col("id").map_elements(Decimal, return_dtype=pl.Object)
    lazy = SOURCES[source](tmp_path).with_columns(boxed=boxed)
    with pytest.raises(DataError, match="Python objects in 'boxed'.*collect"):
        make_feeder(lazy, by_column=True).to_numpy()
    assert (make_feeder(lazy, columns=["id"]).to_numpy().x.ravel() == IDS).all()
    assert (make_feeder(lazy.collect(), columns=["boxed"]).to_numpy().x.ravel() == IDS).all()
