"""Real tables: every ordinary column, from every back end."""

import datetime as dt
import json
import tracemalloc
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_dataset_equals_batches, assert_same, run_python

from tffeed import DataError, DataFeeder, StreamingDataFeeder, make_feeder
from tffeed.core import machine

DAY = 86_400 * 10**9
TEXT = np.array([b"a", "ü界🙂".encode(), b""], object)
DAYS = pd.to_datetime(["1970-01-02", "1970-01-03", "1969-12-31"])
NANOSECONDS = np.array([[DAY], [2 * DAY], [-DAY]])
INTS, FLOATS = np.array([[1], [2], [-1]]), np.float32([[1], [2.5], [-1]])
VECTORS = np.float32([[1, 2], [3, 4], [5, 6]])

COLUMNS = {
    "Int64": (pd.array([1, 2, -1], "Int64"), INTS),
    "arrow int": (pd.array([1, 2, -1], "int64[pyarrow]"), INTS),
    "object int": (np.array([1, 2, -1], object), INTS),
    "category of ints": (pd.Categorical([1, 2, -1]), INTS),
    "sparse": (pd.arrays.SparseArray([1, 2, -1]), INTS),
    "Float64": (pd.array([1, 2.5, -1], "Float64"), FLOATS),
    "decimal": ([Decimal(1), Decimal("2.5"), Decimal(-1)], FLOATS),
    "arrow decimal": (
        pd.array(list(map(Decimal, ["1", "2.5", "-1"])), pd.ArrowDtype(pa.decimal128(5, 2))),
        FLOATS,
    ),
    "boolean": (pd.array([True, True, False], "boolean"), INTS > 0),
    "str": (["a", "ü界🙂", ""], TEXT),
    "object text": (pd.Series(["a", "ü界🙂", ""], dtype=object), TEXT),
    "python string": (pd.array(["a", "ü界🙂", ""], "string[python]"), TEXT),
    "arrow string": (pd.array(["a", "ü界🙂", ""], pd.ArrowDtype(pa.string())), TEXT),
    "category": (pd.Categorical(["a", "ü界🙂", ""]), TEXT),
    "bins": (pd.cut([1, 1, 3], [0, 2, 4]), np.array([b"(0, 2]", b"(0, 2]", b"(2, 4]"], object)),
    "bytes": ([b"\0a\0", b"\xff", b""], np.array([b"\0a\0", b"\xff", b""], object)),
    **{f"time {unit}": (DAYS.as_unit(unit), NANOSECONDS) for unit in ("s", "ms", "us", "ns")},
    "zone": (DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), NANOSECONDS),
    "dates": (list(DAYS.date), NANOSECONDS),
    "arrow dates": (pd.array(DAYS.date, pd.ArrowDtype(pa.date32())), NANOSECONDS),
    "periods": (DAYS.to_period("D"), NANOSECONDS),
    "timedelta": (pd.to_timedelta([1, 2, -1], unit="D"), NANOSECONDS),
    "object timedelta": (pd.Series(map(dt.timedelta, [1, 2, -1]), dtype=object), NANOSECONDS),
    "time of day": ([dt.time(0, 0, s) for s in (1, 2, 1)], abs(INTS) * 10**9),
    "lists": (VECTORS.tolist(), VECTORS),
    "arrays": (list(VECTORS.astype("f8")), VECTORS),
    "arrow lists": (pd.array(VECTORS.tolist(), pd.ArrowDtype(pa.list_(pa.float64()))), VECTORS),
    "lists of text": ([["a"], ["ü界🙂"], [""]], TEXT[:, None]),
}


def as_source(frame, source):
    if source == "dask":
        import dask

        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_pandas(frame, npartitions=2)
    if source == "stream":
        return lambda: [frame.iloc[:2], frame.iloc[2:]]
    if source in ("arrow", "polars"):
        table = pa.concat_tables([pa.Table.from_pandas(frame).slice(*at) for at in [(0, 1), (1,)]])
        return table if source == "arrow" else pl.from_arrow(table)
    return frame


@pytest.mark.parametrize("source", ["pandas", "dask", "stream", "arrow", "polars"])
@pytest.mark.parametrize("name", COLUMNS)
def test_every_ordinary_column(name, source):
    values, expected = COLUMNS[name]
    if source in ("arrow", "polars") and name in ("sparse", "bins", "periods"):
        pytest.skip("only pandas has this type")
    frame = pd.DataFrame({"c": values})
    feeder = make_feeder(as_source(frame, source), by_column=True, batch_size=2)
    assert_same(feeder.to_numpy().x, {"c": expected})
    assert_same(feeder.cache().to_numpy().x, {"c": expected})
    assert_dataset_equals_batches(feeder, "train")


@pytest.mark.parametrize("source", ["pandas", "dask", "stream", "arrow", "polars"])
def test_gaps_of_every_kind(source):
    frame = pd.DataFrame(
        {
            "int": pd.array([2**40 + 1, None, None], "Int64"),
            "float": [1, np.nan, np.nan],
            "text": ["a", None, None],
            "category": pd.Categorical(["a", None, None]),
            "time": pd.to_datetime(["1970-01-02", None, None]),
            "vector": [[1.0, 2.0], None, None],
            "unfed": [None, None, None],
        }
    )
    options = {"by_column": True, "columns": list(frame)[:-1]}
    with pytest.raises(DataError) as error:
        make_feeder(as_source(frame, source), **options).to_numpy()
    for name in options["columns"]:
        assert f"x[{name!r}] has a missing value" in str(error.value)
    fill = {"int": -1, "float": 0, "text": "?", "category": "", "vector": 9}
    fill["time"] = pd.Timestamp("1970-01-03")
    assert_same(
        make_feeder(as_source(frame, source), fill=fill, **options).to_numpy().x,
        {
            "int": np.array([[2**40 + 1], [-1], [-1]]),
            "float": np.float32([[1], [0], [0]]),
            "text": np.array([b"a", b"?", b"?"], object),
            "category": np.array([b"a", b"", b""], object),
            "time": np.array([[DAY], [2 * DAY], [2 * DAY]]),
            "vector": np.float32([[1, 2], [9, 9], [9, 9]]),
        },
    )


def test_all_faults_are_listed_with_counts():
    frame = pd.DataFrame({"a": [1, np.nan, np.nan], "id": [1, 2, 2**24 + 1], "t": [0, 5, 1]})
    with pytest.raises(DataError) as error:
        DataFeeder(frame, target="t", n_classes=2)
    lines = str(error.value).splitlines()[1:]
    assert "x['a'] has a missing value in 2 rows, first in row 1: nan. Pass fill=" in lines[0]
    assert "x['id'] has a whole number that float32 would round in 1 row, in row 2" in lines[1]
    assert "x['t'] has a label outside 0..1 in 1 row, in row 1: 5" in lines[2]


def test_one_fill_suits_only_its_kind():
    frame = pd.DataFrame({"n": pd.array([1, None], "Int8"), "t": ["a", None]})
    with pytest.raises(DataError, match=r"^x\['t'\] has a missing value"):
        DataFeeder(frame, by_column=True, fill=np.nan)
    with pytest.raises(ValueError, match="fill=0 does not fit 't'"):
        DataFeeder(frame, by_column=True, fill={"n": 0, "t": 0})
    passed = DataFeeder(frame, by_column=True, fill={"n": np.nan, "t": ""}).to_numpy().x["n"]
    assert_same(passed, np.float32([[1], [np.nan]]))
    assert frame["n"].isna().tolist() == [False, True]


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("ids", [[1.0, 2**24 + 1.0], [Decimal(1), Decimal(2**24 + 1)]])
def test_ids_are_never_rounded(ids, by_column):
    frame = pd.DataFrame({"id": ids})
    with pytest.raises(DataError, match="would round .* row 1: 16777217"):
        DataFeeder(frame, by_column=by_column)
    for dtype, last in [("float32", 2**24), ("int64", 2**24 + 1), ({"id": "float64"}, 2**24 + 1)]:
        x = DataFeeder(frame, by_column=by_column, dtype=dtype).to_numpy().x
        assert (x["id"] if by_column else x)[1, 0].item() == last


def test_large_measurements_are_no_ids():
    assert DataFeeder(pd.DataFrame({"m": [0.5, 2**24 + 1]})).to_numpy().x[1, 0] == 2**24


def test_ids_beside_a_gap_stay_whole():
    x = DataFeeder([2**60 + 1, float("nan")], fill=0).to_numpy().x
    assert x.ravel().tolist() == [2**60 + 1, 0]


def test_times_out_of_range():
    with pytest.raises(DataError, match="nanoseconds cannot hold .* row 1: 3000-01-01"):
        DataFeeder(np.array(["2000-01-01", "3000-01-01"], "datetime64[D]"))


def test_numpy_text_arrays():
    x = {"u": np.array([["ü", "b"]]), "s": np.array([b"a\0b"]), "months": np.array([1], "M8[M]")}
    expected = {"u": [["ü".encode(), b"b"]], "s": [b"a\0b"], "months": [[31 * DAY]]}
    feeder = DataFeeder(x)
    assert {key: leaf.tolist() for key, leaf in feeder.to_numpy().x.items()} == expected
    assert_dataset_equals_batches(feeder)


FRAME = pd.DataFrame(
    {"b": [1, 2, 3], "dummy": [True, False, True], "a": [0.5, 1.5, 2.5], "t": ["u", "v", "u"]}
)
MATRIX = np.float32([[1, 1, 0.5], [2, 0, 1.5], [3, 1, 2.5]])


def test_a_frame_is_one_matrix_in_column_order():
    assert_same(DataFeeder(FRAME, target="t").to_numpy().x, MATRIX)
    assert_same(DataFeeder(FRAME, columns=["a", "b"]).to_numpy().x, MATRIX[:, [2, 0]])
    both = DataFeeder(FRAME, target=["a", "t"], columns=["a"], sample_weight="b").to_numpy()
    assert_same((both.x, both.y["a"], both.weight["t"]), (MATRIX[:, 2:], *MATRIX.T[[2, 0]]))
    nested = DataFeeder({"table": FRAME, "more": MATRIX}, target="t").to_numpy()
    assert_same(nested.x, {"table": MATRIX, "more": MATRIX})


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (FRAME.assign(when=DAYS), {}, "'t', 'when'. Pass by_column=True"),
        (FRAME, {"target": "dumy"}, "Did you mean 'dummy'"),
        (FRAME, {"columns": ["a", "z"]}, "columns names 'z'"),
        (FRAME, {"columns": ["a", "a"]}, "duplicate"),
        (FRAME[["a", "a"]], {}, "duplicate column name"),
        (FRAME[["a", "b"]].set_axis([1, "1"], axis=1), {"by_column": True}, "duplicate"),
        (FRAME[["t"]], {"target": "t"}, "no columns left"),
        (MATRIX, {"target": "t"}, "Only a frame or a dict"),
        (FRAME, {"target": "t", "y": [1, 2, 3]}, "y and target"),
        (FRAME[["a"]], {"y": FRAME["b"][::-1]}, "different indexes: row 0 is 0 in one and 2"),
        (FRAME[["a"]], {"fill": {"z": 0}}, "fill has the key 'z'"),
        (FRAME[["a", "b"]], {"dtype": {"b": "int64"}}, "by_column=True"),
        (FRAME[["a"]], {"sample_weight": [1, 1, 1]}, "needs labels"),
    ],
)
def test_bad_frames(x, options, message):
    with pytest.raises(ValueError, match=message):
        DataFeeder(x, **options)


def test_a_frame_that_is_large_for_the_machine_is_not_copied(monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 512 << 20)
    frame = pd.DataFrame({f"c{i}": np.full(2_000_000, i + 0.5) for i in range(10)})
    frame["nullable"] = pd.array(np.arange(2_000_000), "Int64")
    for by_column in (False, True):
        tracemalloc.start()
        feeder = DataFeeder(frame, by_column=by_column)
        assert tracemalloc.get_traced_memory()[1] < 12e6
        tracemalloc.stop()
    batch = next(feeder.with_options(by_column=False).batches("train"))
    assert_same(batch.x[:, -2:], np.float32([[9.5, row] for row in batch.index]))


PARENT = DataFeeder(FRAME, target="t", n_classes=2, fill={"a": -1})


@pytest.mark.parametrize("source", ["pandas", "dask", "stream", "arrow", "polars"])
def test_with_data_matches_columns_by_name(source):
    shuffled = FRAME[["t", "a", "dummy", "b"]].assign(extra="x", t="v")
    batch = PARENT.with_data(as_source(shuffled, source)).to_numpy()
    assert_same(batch[:2], (MATRIX, np.float32([[0, 1]] * 3)))
    unlabelled = PARENT.with_data(as_source(shuffled.drop(columns="t"), source))
    assert_same(unlabelled.to_numpy()[:2], (MATRIX, None))
    assert unlabelled.decode([[0.1, 0.9]]).tolist() == ["v"]


def test_with_data_takes_other_forms():
    records = FRAME.assign(a=None).to_dict("records")
    for x in (records, iter(records)):
        assert_same(PARENT.with_data(x).to_numpy().x[:, 2], np.float32([-1] * 3))
    batch = PARENT.with_data(FRAME, ["v", "v", "u"], [1, 2, 3]).to_numpy()
    assert_same((batch.y[:, 0], batch.weight), (np.float32([0, 0, 1]), np.float32([1, 2, 3])))
    assert_same(DataFeeder(MATRIX).with_data(FRAME.iloc[:, :3]).to_numpy().x, MATRIX)
    assert_same(DataFeeder(MATRIX).with_data(list(MATRIX)).to_numpy().x, MATRIX)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (FRAME.drop(columns=["a", "b"]), r"lacks x\['b'\], x\['a'\]"),
        (FRAME.assign(t=["u", "v", "w"]), "unknown class .* row 2: 'w'"),
        (FRAME.assign(b="1"), "other than numbers"),
        (MATRIX, "matched by name"),
    ],
)
def test_with_data_learns_nothing(x, message):
    with pytest.raises(DataError, match=message):
        PARENT.with_data(x)


def test_the_encoding_serves_in_another_process():
    code = """
        import json, sys, tffeed
        rows = [{"a": None, "dummy": False, "b": 7, "t": "v"}]
        feeder = tffeed.DataFeeder(rows, encoding=json.loads(sys.argv[1]))
        print(feeder.to_numpy().x.tolist(), feeder.to_numpy().y.tolist(), feeder.decode([[1, 0]]))
    """
    assert run_python(code, json.dumps(PARENT.encoding)).stdout == (
        "[[7.0, 0.0, -1.0]] [[0.0, 1.0]] ['u']\n"
    )


def test_the_encoding_is_strict_json():
    y = [b"\xff", None, b"a"]
    feeder = DataFeeder([1.0] * 3, y, n_classes=2, ignore_label=np.nan, fill=np.nan, one_hot=False)
    encoding = json.loads(json.dumps(feeder.encoding, allow_nan=False))
    served = StreamingDataFeeder([np.nan] * 3, y, encoding=encoding)
    assert_same(served.to_numpy()[1:3], feeder.to_numpy()[1:3])
    with pytest.raises(ValueError, match="Upgrade"):
        DataFeeder([1], encoding=encoding | {"version": 3})
    with pytest.raises(ValueError, match="json.loads"):
        DataFeeder([1], encoding=json.dumps(encoding))
    with pytest.raises(ValueError, match="n_classes cannot be set"):
        DataFeeder([1], encoding=encoding, n_classes=3)


def test_columns_called_x_and_y_are_only_themselves():
    frame = pd.DataFrame({"x": [1, None], "y": [None, 2]})
    with pytest.raises(DataError, match=r"^x\['y'\] has a missing value"):
        DataFeeder(frame, fill={"x": 0})
    feeder = DataFeeder({"y": [1, 2]}, {"a": [0, 1], "x": [0, 1]}, {"x": 2}, dtype={"y": "f2"})
    assert feeder.output_dtype == {"a": np.int64, "x": np.float32}
    assert DataFeeder([1], [1], dtype={"y": "f2"}).output_dtype == np.float16


def test_fills_from_a_series_and_names_that_are_tuples():
    frame = pd.DataFrame({("a", "b"): [1, None, 3], ("a", "t"): 1})
    feeder = DataFeeder(frame, target=("a", "t"), fill=frame.iloc[:, :1].median())
    assert_same(feeder.to_numpy()[:2], (np.float32([[1], [2], [3]]), np.ones(3, int)))


def test_more_ways_to_round_an_id():
    assert DataFeeder([2**63 + 1, 1]).to_numpy().x.tolist() == [[2**63 + 1], [1]]
    ids = pd.DataFrame({"id": pd.array([2**24 + 1], "Int64"), "small": [3001]})
    for arguments, options in [
        (([1], ids), {}),
        (([1], ids["id"]), {"ignore_label": {"y": np.nan}}),
        ((ids[["small"]].assign(v=0.5),), {"dtype": {"v": "bfloat16"}}),
    ]:
        with pytest.raises(DataError, match="would round"):
            DataFeeder(*arguments, **options)


def test_a_weight_column_stays_one():
    feeder = DataFeeder(FRAME[["a", "b"]], FRAME["t"], sample_weight="b")
    assert feeder.with_options(sample_weight=None).with_options(fill=0).input_shape == (None, 1)
    assert feeder.with_data(FRAME, FRAME["t"]).to_numpy().weight.tolist() == [1, 2, 3]
    assert feeder.with_data(FRAME[["a"]], FRAME["t"]).to_numpy().weight is None


def test_the_classes_of_a_polars_categorical_do_not_depend_on_row_order():
    for dtype, classes in [
        (pl.Categorical, ["no", "yes"]),
        (pl.Enum(["yes", "no"]), ["yes", "no"]),
    ]:
        assert DataFeeder([1, 2], pl.Series(["yes", "no"], dtype=dtype), 2).classes == classes


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow])
def test_a_stored_index_is_not_a_column(convert):
    frame = pd.DataFrame({"a": [1.0, 2, 3]}, index=[7, 2, 5])
    assert_same(DataFeeder(convert(pa.table(frame))).to_numpy().x, frame.to_numpy("f4"))


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_arrow_tensors(axes):
    tensors = np.arange(24, dtype="u1").reshape(4, 2, 3).transpose(axes)
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)
    assert_same(DataFeeder(column).to_numpy().x, tensors)


def test_rare_arrow_layouts():
    months = pd.period_range("1970-01", periods=2, freq="M")
    table = pa.table(pd.DataFrame({"month": months}))
    table = table.append_column("view", pa.array([[1], [2]], pa.list_view(pa.int8())))
    table = table.append_column("runs", pa.RunEndEncodedArray.from_arrays([2], np.int8([5])))
    expected = {"month": np.array([[0], [31 * DAY]]), "view": np.int8([[1], [2]])}
    expected["runs"] = np.int8([[5], [5]])
    assert_same(DataFeeder(table, by_column=True).to_numpy().x, expected)


def test_chunks_with_dictionaries_of_their_own():
    words = [f"{number}".encode() for number in range(200)]
    chunks = [pa.array(pd.Categorical(words[at : at + 100])) for at in (0, 100)]
    assert DataFeeder(pa.chunked_array(chunks)).to_numpy().x.tolist() == words
    chunks = [pa.array([word, None]).dictionary_encode("encode") for word in "ab"]
    got = DataFeeder(pa.chunked_array(chunks), fill="-").to_numpy().x
    assert got.tolist() == [b"a", b"-", b"b", b"-"]


def test_a_multi_index_is_rows_of_its_levels():
    index = pd.MultiIndex.from_tuples([(1, 2), (3, 4)])
    assert DataFeeder(index).to_numpy().x.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.Series([1, 2], dtype=pl.Int128), r"x\['c'\] has a type that Arrow cannot read"),
        (pd.array(["a", "\ud800"], "string[python]"), r"x\['c'\] has .* row 1"),
        (pd.Categorical([(1, 2), None]), r"x\['c'\] has a missing value .* row 1"),
    ],
    ids=["int128", "surrogate", "tuples"],
)
def test_rare_columns_are_named(column, message):
    with pytest.raises(DataError, match=message):
        DataFeeder({"c": column})


def test_durations_do_not_pass_for_dates():
    feeder = DataFeeder({"when": DAYS})
    with pytest.raises(DataError, match=r"x\['when'\] has something other than dates"):
        feeder.with_data({"when": DAYS - DAYS[0]})


@pytest.mark.parametrize(
    "rows", [[5, 6, 7], [7, 6, 5], [5, 7, 7, 5], [0, 99], list(range(60, 100))]
)
def test_distinct_text_at_any_rows(rows):
    texts = np.array([f"é{row}" * (row % 4) + str(row) for row in range(100)], object)
    feeder = DataFeeder(texts, batch_size=3).subset(rows)
    assert feeder.to_numpy().x.ravel().tolist() == [text.encode() for text in texts[rows]]
    assert_dataset_equals_batches(feeder, "eval")


@pytest.mark.parametrize("batch_size", [3, 200])
def test_long_text(batch_size):
    texts = [None if row == 5 else f"{row}é\0".ljust(600 + row, "-") for row in range(401)]
    feeder = DataFeeder({"long": texts, "short": ["a"] * 401}, fill="?", batch_size=batch_size)
    for own in (feeder, feeder.cache()):
        for batch in own.batches("train"):
            assert batch.x["long"].tolist() == [(texts[at] or "?").encode() for at in batch.index]
        assert_dataset_equals_batches(own, "train")
