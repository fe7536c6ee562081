"""Values that would spoil a loss or change in silence: masks, infinities, ids, fills, padding."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from support import assert_dataset_equals_batches, assert_same

from tffeed import DataError, DataFeeder, StreamingDataFeeder

INF, ID = np.inf, 2.0**24 + 1


class Variable:
    """As in netCDF4: no array itself, but it converts to a masked one."""

    shape = (3,)

    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_equal([1, 9.97e36, 2], 9.97e36)


def test_a_container_that_converts_to_a_masked_array():
    assert DataFeeder(Variable(), fill=-1).to_numpy().x.tolist() == [[1], [-1], [2]]
    with pytest.raises(DataError, match="missing value in 1 row, in row 1"):
        DataFeeder(Variable())


def test_polars_objects_are_fed_as_their_values():
    series = pl.Series("a", [1, None, 2], dtype=pl.Object)
    for x in (series, series.to_frame()):
        assert DataFeeder(x, fill=0).to_numpy().x.tolist() == [[1], [0], [2]]
        chunks = StreamingDataFeeder([x], chunked=True, fill=0)
        assert next(chunks.batches("eval")).x.tolist() == [[1], [0], [2]]


@pytest.mark.parametrize("values", [np.float64([1, INF, 2]), np.float32([1, -INF, 2])])
def test_infinities(make, values):
    clean = np.zeros(3)
    for x, y, options in [
        (values, None, {}),
        (values, None, {"fill": 0}),
        (clean, values, {"ignore_label": np.nan}),
        (clean, values, {"ignore_label": -values[1]}),
        (clean, values, {"fill": np.nan}),
    ]:
        with pytest.raises(DataError, match=r"infinite value in 1 row, in row 1: -?inf"):
            list(make(x, y, **options).batches("eval"))
    batch = next(make(values, values, fill=np.nan, ignore_label=values[1]).batches("eval"))
    assert batch.x.ravel().tolist() == values.tolist()
    assert (batch.y.tolist(), batch.weight.tolist()) == ([1, 0, 2], [1, 0, 1])


@pytest.mark.parametrize(
    "x",
    [
        pd.DataFrame({"a": [1, 2], "b": [np.nan, INF]}),
        pd.Series(pd.arrays.SparseArray([0, INF], fill_value=0)),
        sp.csr_array([[0, 1], [0, INF]]),
        np.float16([1, -INF]),
        np.array([1, complex(0, INF)]),
        [[1.0], [2, INF]],
    ],
)
def test_infinities_in_any_container(x):
    with pytest.raises(DataError, match="infinite value in 1 row, in row 1"):
        DataFeeder(x, fill=0, pad_value=0)


def test_large_values_and_masked_infinities_pass():
    assert DataFeeder(np.float32([3e38, 3e38])).n_samples == 2
    assert DataFeeder(np.ma.masked_invalid([1, INF]), fill=0).to_numpy().x.tolist() == [[1], [0]]


def test_ids_in_a_column_of_an_array(make):
    table = np.array([[0.5, 1], [1.5, 2], [2.5, ID]])
    for data in [(table,), (table[:, None],), (np.zeros(3), table)]:
        with pytest.raises(DataError, match="float32 would round in 1 row, in row 2"):
            list(make(*data).batches("eval"))
    assert_same(next(make(table, dtype="float32").batches("eval")).x, table.astype("f4"))
    measured = np.array([[0.5, 1], [ID, 2]])
    assert len(list(make(measured).batches("eval"))) == 1


@pytest.mark.parametrize("container", [list, sp.csr_array])
def test_ids_in_lists_and_sparse_rows(container):
    with pytest.raises(DataError, match="float32 would round in 1 row, in row 1"):
        DataFeeder(container([[0.5, 1], [1.5, ID]]))


def test_looking_for_ids_leaves_uneven_rows_to_their_own_error():
    with pytest.raises(DataError, match="another shape"):
        DataFeeder([[1.0, 2], [3.0]])


@pytest.mark.parametrize("fill", ["median", "mean", {"a": "mean"}, np.median])
def test_a_method_is_no_fill(fill):
    frame = pd.DataFrame({"a": [1.0, 2], "word": ["u", None]})
    with pytest.raises(ValueError, match="prepare="):
        DataFeeder(frame, by_column=True, fill=fill)
    parent = DataFeeder(frame, by_column=True, fill={"word": "mean"})
    assert parent.to_numpy().x["word"].tolist() == [b"u", b"mean"]
    with pytest.raises(ValueError, match="prepare="):
        parent.with_data(frame).with_options(fill=fill)


TOKENS, TAGS = [[5, 3], [8]], [[0, 1], [1]]


def test_class_labels_are_padded_with_the_value_named_for_them():
    options = {"n_classes": 2, "one_hot": False, "pad_value": {"x": 0, "y": -100}}
    feeder = DataFeeder(TOKENS, TAGS, **options)
    served = DataFeeder(TOKENS, TAGS, encoding=json.loads(json.dumps(feeder.encoding)))
    stream = StreamingDataFeeder(lambda: zip(TOKENS, TAGS, strict=True), **options)
    for each in (feeder, feeder.cache(), served, stream):
        batch = next(each.batches("eval"))
        assert (batch.y.tolist(), batch.weight.tolist()) == ([[0, 1], [1, -100]], [[1, 1], [1, 0]])
    assert_dataset_equals_batches(feeder)


@pytest.mark.parametrize(
    ("y", "options", "padding"),
    [
        (TAGS, {"n_classes": 2, "pad_value": 7}, 0),
        (TAGS, {"n_classes": 2, "pad_value": {"x": 0, "y": -1}}, -1),
        ([["B", "O"], ["B"]], {"n_classes": 2, "pad_value": {"x": 0, "y": "O"}}, 1),
        (TAGS, {"ignore_label": -100, "pad_value": {"x": 0, "y": -100}}, -100),
        (TAGS, {"n_classes": 1, "dtype": "float32", "pad_value": np.nan}, 0),
    ],
)
def test_what_pads_labels(y, options, padding):
    batch = DataFeeder(TOKENS, y, one_hot=False, **options).to_numpy()
    assert (batch.y[1, 1], batch.weight[1, 1]) == (padding, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_classes": 1, "pad_value": {"x": 0, "y": np.nan}}, "loss NaN"),
        ({"dtype": "float32", "fill": INF}, "loss NaN"),
        ({"n_classes": 2, "pad_value": {"x": 0, "y": -1}, "dtype": {"y": "uint8"}}, "not fit"),
        ({"n_classes": 2, "ignore_label": "0"}, "can match no label"),
        ({"n_classes": 2, "ignore_label": [0, 255]}, "one value"),
    ],
)
def test_options_that_cannot_be_obeyed(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DataFeeder(TOKENS, TAGS, **{"pad_value": 0} | options)


def sparse_rows(n, width):
    """Row i holds i + 1, in one column."""
    return sp.csr_array((np.arange(1.0, n + 1), (np.arange(n), np.arange(n) % width)), (n, width))


def peak_of_a_pass(build, n):
    tracemalloc.start()
    try:
        seen = []
        for batch in build().batches("train"):
            assert batch.x.sum(axis=1).tolist() == (batch.index + 1).tolist()
            seen += batch.index.tolist()
        assert sorted(seen) == list(range(n))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shuffle", [False, True])
def test_sparse_chunks_become_dense_one_block_at_a_time(shuffle):
    rows = sparse_rows(4000, 50_000)  # 763 MiB when dense.
    chunks = [rows[:2000], rows[2000:2002].toarray(), rows[2002:]]
    peak = peak_of_a_pass(lambda: StreamingDataFeeder(chunks, chunked=True, shuffle=shuffle), 4000)
    assert peak < 150 << 20


@pytest.mark.parametrize("streamed", [False, True])
def test_sparse_columns_become_dense_one_block_at_a_time(streamed):
    n, width = 300_000, 200  # 229 MiB when dense.
    columns = sparse_rows(n, width).tocsc()
    frame = pd.DataFrame(
        {
            at: pd.arrays.SparseArray(columns[:, [at]].toarray()[:, 0], fill_value=0)
            for at in range(width)
        }
    )
    kind, x = (StreamingDataFeeder, [frame]) if streamed else (DataFeeder, frame)
    assert peak_of_a_pass(lambda: kind(x, batch_size=1000), n) < 150 << 20


@pytest.mark.parametrize("by_column", [False, True])
def test_sparse_columns_equal_dense_ones(by_column):
    dense = pd.DataFrame({"a": [0, 3, 0, 0], "b": [np.nan, 1, np.nan, 2], "c": [True] * 4})
    dense = dense.assign(d=[7.0, 7, 7, 1], y=[0, 1, 0, 1])
    rest = {"a": 0, "b": np.nan, "c": True, "d": 7.0, "y": 0}
    sparse = dense.astype({at: pd.SparseDtype(dense[at].dtype, rest[at]) for at in rest})
    options = {"target": "y", "n_classes": 2, "fill": {"b": -1}, "by_column": by_column}
    got, expected = (DataFeeder(f, class_weight="balanced", **options) for f in (sparse, dense))
    assert_same(list(got.batches("train")), list(expected.batches("train")))
    assert_same(*(each.split(0.5, 0.5, groups="y")[0].to_numpy() for each in (got, expected)))
