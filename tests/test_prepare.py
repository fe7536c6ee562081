"""The option `prepare`: its rules, which rows it learns from, and every kind of source."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from support import SOURCES, Maker, assert_dataset_equals_batches, assert_same, leaves

import tffeed
from tffeed import DataError, DataFeeder, StreamingDataFeeder, make_feeder
from tffeed.prepare import Category, Date, Number


def table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**8, n), "s")
    return pd.DataFrame(
        {
            "age": np.where(np.arange(n) % 7 == 3, np.nan, rng.normal(40, 10, n)),
            "town": rng.choice(["Oslo", "Lima", "Lima", "Pune", "", None], n),
            "rooms": rng.integers(1, 6, n),
            "seen": times,
            "paid": times.strftime("%Y-%m-%d"),
            "plan": pd.Categorical(rng.choice(["1", "2"], n)),
            "label": np.arange(n) % 2,
        }
    )


TABLE = table()
LABELLED = {"target": "label", "n_classes": 2, "prepare": "auto"}


def learnt(x, prepare="auto", **options):
    return DataFeeder(x, prepare=prepare, **options).learn()


def fed(feeder, data=None):
    return (feeder if data is None else feeder.with_data(data)).to_numpy().x


def assert_close(got, expected):
    for pair in zip(leaves(got), leaves(expected), strict=True):
        assert len({(array.dtype, array.shape) for array in pair}) == 1
        np.testing.assert_allclose(*pair, atol=1e-6)


SCALERS = {
    "standard": [StandardScaler()],
    "minmax": [MinMaxScaler()],
    "log": [FunctionTransformer(lambda x: np.sign(x) * np.log1p(abs(x))), StandardScaler()],
    None: [],
}


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize("impute", ["median", "mean", -70])
def test_numbers_agree_with_scikit_learn(scale, impute):
    rng = np.random.default_rng(1)
    x, other = rng.normal([5, -3, 7], [9, 1, 0], (2, 40, 3))
    x[::5, 0] = other[::3] = np.nan
    strategy = {"strategy": impute if isinstance(impute, str) else "constant", "fill_value": -70}
    peer = make_pipeline(SimpleImputer(**strategy), *SCALERS[scale]).fit(x)
    expected = np.c_[peer.transform(other), np.isnan(other[:, 0])].astype(np.float32)
    expected[:, 2] *= scale is None  # It was constant.
    rule = Number(scale, impute)
    assert_close(fed(learnt(x, rule), other), expected)
    assert_close(fed(learnt(pd.DataFrame(x), rule), pd.DataFrame(other)), {"numbers": expected})


def test_a_large_offset_keeps_its_noise_and_a_constant_becomes_zero():
    noise = np.random.default_rng(0).normal(size=999)
    x = fed(learnt(pd.DataFrame({"far": 1e9 + noise, "same": 0.1, "ids": 2**40 + np.arange(999)})))
    np.testing.assert_allclose(x["numbers"][:, 0], (noise - noise.mean()) / noise.std(), atol=1e-5)
    assert not x["numbers"][:, 1].any()
    assert len(set(x["numbers"][:, 2])) == 999


@pytest.mark.parametrize("scale", ["standard", "minmax", "log"])
def test_an_input_that_was_constant_stays_zero_but_a_label_does_not(scale):
    seen = pd.DataFrame({"fee": [3.0, 3.0], "day": pd.Timestamp("2024-01-01"), "price": 5.0})
    later = pd.DataFrame({"fee": [9e4, -2], "day": pd.Timestamp("2031-01-01"), "price": [5.0, 8]})
    rules = dict.fromkeys(["fee", "price"], Number(scale))
    stored = json.dumps(DataFeeder(seen, target="price", prepare=rules).learn().encoding)
    feeder = DataFeeder(later, encoding=json.loads(stored))
    x, y = feeder.to_numpy()[:2]
    assert not x["numbers"][:, [0, -1]].any()
    np.testing.assert_allclose(feeder.decode(y).ravel(), [5, 8], rtol=1e-6)


def test_a_frame_becomes_two_matrices():
    feeder = DataFeeder(TABLE, **LABELLED).learn()
    assert feeder.input_shape == {"numbers": (None, 17), "categories": (None, 2)}
    assert feeder.input_dtype == {"numbers": np.float32, "categories": np.int32}
    names = feeder.feature_names
    assert names["numbers"][:3] == ["age", "rooms", "seen_day_sin"]
    assert (names["numbers"][-1], names["categories"]) == ("age_missing", ["town", "plan"])
    assert (feeder.vocabularies["town"][0], feeder.vocabulary_size) == ("Lima", 9)
    ids = fed(feeder)["categories"]
    assert (set(ids[:, 0]), set(ids[:, 1])) == ({0, 2, 3, 4}, {7, 8})
    assert list(fed(learnt(TABLE[["town"]]))) == ["categories"]
    assert abs(feeder.stats().x["numbers"].mean[0]) < 1e-6
    assert "age_missing" in repr(feeder.stats())
    assert feeder.plot_samples(2).axes
    assert_dataset_equals_batches(feeder, "train")


def test_by_column_keeps_columns_apart_and_none_leaves_one_alone():
    x = fed(learnt(TABLE, {"rooms": None}, by_column=True, target="label"))
    shapes = {"age": (2,), "town": (), "rooms": (1,), "seen": (7,), "paid": (7,), "plan": ()}
    assert {key: column.shape[1:] for key, column in x.items()} == shapes
    assert set(x["plan"]) == {2, 3}
    assert_same(fed(learnt(TABLE, {"rooms": None}))["rooms"], TABLE[["rooms"]].to_numpy())


def test_arrays_keep_their_structure():
    images = np.random.default_rng(0).integers(0, [9, 99, 255], (20, 4, 4, 3), np.uint8)
    words = [["a", "b", "a"][: 1 + row % 3] for row in range(20)]
    x = fed(learnt((images, {"words": words, "n": np.arange(20)}), pad_value={"words": ""}))
    expected = (images - images.mean((0, 1, 2))) / images.std((0, 1, 2))
    assert_close(x[0], expected.astype(np.float32))
    assert x[1]["words"][:3].tolist() == [[2, 0, 0], [2, 3, 0], [2, 3, 2]]
    assert x[1]["n"].shape == (20, 1)


def test_categories():
    frame = pd.DataFrame({"a": [*"ccccbbddz", "", None], "zip": [7, 7, 7, 3, 3, *[None] * 5, 1]})
    other = pd.DataFrame({"a": ["c", "d", "z", "new", "", None], "zip": [7, 3, 1, 8, None, 7]})
    feeder = learnt(frame, {"a": Category(min_count=2), "zip": Category(max_size=2)})
    assert feeder.vocabularies == {"a": ["c", "b", "d"], "zip": [7, 3]}
    ids = fed(feeder, other)["categories"]
    assert ids.T.tolist() == [[2, 4, 1, 1, 0, 0], [7, 8, 6, 6, 5, 7]]
    with pytest.raises(DataError, match="zip.*fraction.*row 0"):
        feeder.with_data(other.assign(zip=0.5))


def test_text_that_looks_like_numbers_can_be_named_a_category():
    feeder = learnt(pd.DataFrame({"code": ["1", "2", "?", "2"]}), Category())
    assert feeder.vocabularies == {"code": ["2", "1", "?"]}


def test_dates():
    written = [
        "2024-01-01T06:00:00Z",
        "2024-01-01T08:00+02:00",
        "2024-01-01 06:00",
        "2024-07-04",
        "",
    ]
    x = fed(feeder := learnt(pd.DataFrame({"at": written})))["numbers"]
    week = 2 * np.pi / 28
    np.testing.assert_allclose(x[0, :4], [1, 0, np.sin(week), np.cos(week)], atol=1e-6)
    np.testing.assert_allclose(x[[0, 3], 4:6], [[0, 1], [0, -1]], atol=0.05)
    np.testing.assert_allclose(x[:4, 6], np.array([-1, -1, -1, 3]) / 3**0.5, atol=1e-6)
    assert (x[:3] == x[0]).all()
    assert not x[4].any()
    zoned = pd.DataFrame({"at": [pd.Timestamp("2024-01-01 01:00", tz="America/New_York"), None]})
    assert_same(fed(feeder, zoned)["numbers"], x[[0, 4]])
    with pytest.raises(DataError, match="ISO 8601.*row 1: '2024-02-30'"):
        fed(feeder, pd.DataFrame({"at": ["2024-02-28", "2024-02-30"]}))


def test_named_rules_parse_text_and_fill_comes_first():
    frame = pd.DataFrame({"n": ["1.5", " -2e1", ""], "d": ["20240101", "2024-02", None]})
    frame = frame.assign(gone=[1, None, 3], took=pd.to_timedelta([1, 2, None], "h"))
    feeder = learnt(frame, {"n": Number(None, 0), "d": Date()}, fill={"gone": 2})
    assert fed(feeder)["numbers"][:, 0].tolist() == [1.5, -20, 0]
    assert feeder.feature_names["numbers"][-4:] == ["gone", "took", "n_missing", "took_missing"]


@pytest.mark.parametrize(
    ("values", "prepare", "message"),
    [
        (["1", "2.5", "?", "4"], "auto", r"mostly numbers, but row 2 is '\?'.*Number.*Category"),
        (["1", "2"], "auto", "all numbers.*Number.*Category"),
        (["2020-01-01", "soon", "2020-01-02"], "auto", "mostly ISO dates, but row 1 is 'soon'"),
        ([f"id{n}" for n in range(1000)], "auto", "nearly all distinct.*row 0.*max_size"),
        (["1", "?"], Number(), r"no number in 1 row, in row 1: '\?'"),
        ([1, np.inf], "auto", "infinite.*row 1"),
        ([1, None], Number(impute=None), "missing value.*row 1"),
        ([1e300, 0], Number(None), "float32 cannot hold.*row 0"),
        ([np.nan, np.nan], "auto", "no value at all"),
        (["", None], "auto", "no value at all"),
        ([None, None], Date(), "no value at all"),
        ([None, None], Category(), "no value at all"),
        ([1, 2], Date(), "other than dates"),
        (np.arange(1_000_001), Category(), "more than 1,000,000.*max_size"),
    ],
)
def test_what_cannot_be_learnt(values, prepare, message):
    with pytest.raises(DataError, match=rf"x\['odd'\].*{message}"):
        fed(learnt(pd.DataFrame({"odd": values}), prepare))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Number(scale="robust"), "scale"),
        (lambda: Number(impute=np.nan), "impute"),
        (lambda: Category(max_size=0), "max_size"),
        (lambda: learnt(TABLE, "yes"), "auto"),
        (lambda: learnt(TABLE, {"age": Number}), r"Number\(\)"),
        (lambda: learnt(TABLE, {"agee": Number()}), "Did you mean 'age'"),
        (lambda: learnt(TABLE, {"label": Category()}, target="label"), "only.*Number"),
        (lambda: learnt(TABLE, {"label": Number()}, target="label", n_classes=2), "classes"),
        (lambda: learnt(TABLE, {"seen": Number()}), r"Date\(\)"),
        (lambda: learnt(TABLE, dtype="float16"), "dtype"),
        (lambda: DataFeeder(TABLE[["rooms"]]).learn(), "prepare"),
        (lambda: DataFeeder(TABLE[["rooms"]]).vocabulary_size, "prepare"),
        (lambda: DataFeeder(TABLE[["rooms"]]).split(0.5, 0.5, relearn=True), "prepare"),
        (lambda: DataFeeder(TABLE[["age"]], fill={"age": "median"}), "prepare"),
        (lambda: DataFeeder(TABLE[["age"]], fill="median"), "prepare"),
        (lambda: StreamingDataFeeder(iter([TABLE]), prepare="auto").learn(), "cache"),
        (lambda: tffeed.mix([learnt(TABLE)] * 2).learn(), "before mixing"),
        (lambda: learnt(TABLE).cache().learn(), "before learning"),
    ],
)
def test_bad_requests(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    "use",
    [
        lambda feeder: feeder.dataset("train"),
        lambda feeder: feeder.batches("eval"),
        lambda feeder: feeder.to_numpy(),
        lambda feeder: feeder.keras_inputs(),
        lambda feeder: feeder.stats(),
        lambda feeder: feeder.encoding,
        lambda feeder: feeder.vocabularies,
        lambda feeder: feeder.with_data(TABLE),
        lambda feeder: feeder.subset([1, 2]).to_numpy(),
        lambda feeder: feeder.cache().to_numpy(),
    ],
)
def test_nothing_is_fed_before_learning(use):
    feeder = DataFeeder(TABLE, **LABELLED)
    assert "not learnt" in repr(feeder)
    with pytest.raises(ValueError, match=r"learn\(\).*split"):
        use(feeder)


@pytest.mark.parametrize("source", ["frame", "dask", "cache"])
def test_parts_learn_from_the_first(source):
    feeder = make_feeder(dd.from_pandas(TABLE, 4) if source == "dask" else TABLE, **LABELLED)
    feeder = feeder.cache() if source == "cache" else feeder
    for train, val in [feeder.split(0.7, 0.3, stratify=True), *feeder.kfold(2, groups="rooms")]:
        alone = DataFeeder(TABLE.iloc[train.to_numpy().index], **LABELLED).learn()
        assert_close(fed(val), fed(alone, TABLE.iloc[val.to_numpy().index]))


def test_a_learnt_feeder_must_be_told_whether_to_learn_again():
    feeder = DataFeeder(TABLE, **LABELLED).learn()
    for cut in (lambda: feeder.split(0.5, 0.5), lambda: feeder.kfold(2)):
        with pytest.raises(ValueError, match="relearn=True.*relearn=False"):
            cut()
    assert feeder.split(0.5, 0.5, relearn=False)[1].encoding == feeder.encoding
    afresh = DataFeeder(TABLE, **LABELLED).split(0.5, 0.5)[0].encoding
    assert feeder.split(0.5, 0.5, relearn=True)[1].encoding == afresh != feeder.encoding
    derived = [feeder.subset([0]), feeder.shard(0, 2), feeder.with_options(batch_size=3)]
    derived += [
        feeder.cache(),
        feeder.with_data(table(seed=1)),
        stored_and_applied(feeder.encoding),
    ]
    assert all(own.encoding == feeder.encoding for own in derived)
    assert DataFeeder(TABLE, **LABELLED).shard(1, 3).learn().encoding == feeder.encoding
    assert_same(fed(feeder.with_options(one_hot=False, sample_weight=np.ones(60))), fed(feeder))
    with pytest.raises(ValueError, match="prepare cannot be set"):
        feeder.with_options(prepare={"age": Number("log")})


def stored_and_applied(encoding):
    return DataFeeder(TABLE, encoding=json.loads(json.dumps(encoding)))


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_of_arrays(source, tmp_path):
    x = {"a": TABLE[["age", "rooms"]].to_numpy(), "b": TABLE["rooms"].to_numpy()}
    y, rules = TABLE["rooms"].to_numpy(), {"b": Category(), "y": Number()}
    feeder = Maker(source, tmp_path)(x, y, prepare=rules, batch_size=8).learn()
    assert_close(feeder.to_numpy()[:2], learnt(x, rules, y=y).to_numpy()[:2])
    shard = feeder.shard(1, 2)
    whole = [batch.x for batch in shard.batches("train", start_step=0)]
    assert_same([batch.x for batch in shard.batches("train", start_step=2)], whole[2:])


FRAMES = {
    "dask": lambda: dd.from_pandas(TABLE, 7),
    "chunks": lambda: lambda: (TABLE[at : at + 9] for at in range(0, 60, 9)),
    "arrow": lambda: __import__("pyarrow").table(TABLE),
}


@pytest.mark.parametrize("source", FRAMES)
def test_every_source_of_frames(source, tmp_path):
    expected = DataFeeder(TABLE, **LABELLED).learn()
    raw = make_feeder(FRAMES[source](), **LABELLED)
    raw.cache(tmp_path / "raw")
    raw.learn().cache(tmp_path / "prepared")
    stored = json.loads(json.dumps(expected.encoding, allow_nan=False))
    assert stored["version"] == 2
    for feeder in (
        raw.learn(),
        tffeed.load(tmp_path / "raw").learn(),
        tffeed.load(tmp_path / "prepared"),
        make_feeder(FRAMES[source](), encoding=stored),
    ):
        assert_close(feeder.to_numpy()[:2], expected.to_numpy()[:2])
        assert_close(fed(feeder, table(seed=2)), fed(expected, table(seed=2)))
        assert feeder.vocabularies == expected.vocabularies


def test_text_that_a_stream_begins_without():
    def chunks():
        return (pd.DataFrame({"a": values}) for values in ([None, None], ["x", "y"]))

    with pytest.raises(DataError, match=r"row 2.*Category\(\)"):
        make_feeder(chunks, prepare="auto").learn()
    for options in ({"prepare": Category()}, {"prepare": "auto", "dtype": {"a": str}}):
        assert make_feeder(chunks, **options).learn().vocabularies == {"a": ["x", "y"]}


def test_dask_learns_on_its_workers():
    from distributed import Client

    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with Client(processes=False, n_workers=1, **local):
        feeder = make_feeder(dd.from_pandas(TABLE, 3), **LABELLED).learn()
    assert_close(fed(feeder, TABLE), fed(DataFeeder(TABLE, **LABELLED).learn()))


@pytest.mark.parametrize("chunk", [5_000, 400_000])
def test_a_median_is_exact_in_memory_and_close_in_rank_elsewhere(chunk):
    n = 400_000
    x = np.c_[np.arange(n) ** 2.0, np.tile([0, 1e6], n // 2) + np.random.default_rng(0).random(n)]
    x[: n // 3, 0], gap = np.nan, np.full((1, 2), np.nan)
    exact = fed(learnt(x, Number(None)), gap)[0, :2]
    assert_same(exact, np.nanmedian(x, axis=0).astype(np.float32))
    lazy = make_feeder(da.from_array(x, (chunk, 2)), prepare=Number(None)).learn()
    low, high = np.nanquantile(x, [0.49, 0.51], axis=0)
    assert (low <= fed(lazy, gap)[0, :2]).all()
    assert (high >= fed(lazy, gap)[0, :2]).all()


def test_a_label_is_scaled_never_filled_and_decoded():
    rules = {"age": Number("log")}
    with pytest.raises(DataError, match="age.*missing"):
        learnt(TABLE, rules, target="age")
    known = TABLE["age"].notna().to_numpy()
    for ignore in (np.nan, -1):
        feeder = learnt(TABLE.fillna({"age": ignore}), rules, target="age", ignore_label=ignore)
        batch = feeder.to_numpy()
        assert batch.weight.tolist() == known.tolist()
        assert abs(batch.y[known].mean()) < 1e-6
        np.testing.assert_allclose(feeder.decode(batch.y)[known], TABLE["age"][known], rtol=1e-6)


def test_windows_learn_from_each_past_row_once_and_scale_both_sides_alike():
    series = pd.DataFrame({"level": 1e9 + np.arange(40.0) ** 2, "kind": list("ab") * 20})
    options = {"target": "level", "columns": ["level", "kind"], "prepare": {"level": Number()}}
    past, future = DataFeeder(series, **options).windows(4).split(0.5, 0.5, ordered=True)
    assert past.encoding == DataFeeder(series[: past.n_samples + 4], **options).learn().encoding
    batch = future.to_numpy()
    assert batch.x["categories"].shape[1:] == (4, 1)
    assert_same(batch.y[:-1], batch.x["numbers"][1:, -1, 0])
    assert_same(fed(future.cache()), batch.x)


def test_columns_known_ahead_are_prepared_like_the_past():
    windows = DataFeeder(TABLE, **LABELLED).windows(3, future=["town", "age"]).learn()
    x, names = fed(windows), windows.feature_names["numbers"]
    own = [names.index("age"), names.index("age_missing")]
    assert_same(x["future"]["numbers"][:-1, 0], x["past"]["numbers"][1:, -1, own])
    assert_same(x["future"]["categories"][:-1, 0], x["past"]["categories"][1:, -1, :1])
    coming = fed(windows.latest(TABLE[3:4]))["future"]
    assert_same(coming, {key: column[:1] for key, column in x["future"].items()})


def test_the_parts_of_a_stream_learn_from_the_first():
    train, val = make_feeder(FRAMES["chunks"](), **LABELLED).split(0.7, 0.3)
    alone = DataFeeder(TABLE.iloc[train.to_numpy().index], **LABELLED).learn()
    assert_close(fed(val), fed(alone, TABLE.iloc[val.to_numpy().index]))


@pytest.mark.filterwarnings("ignore:.*skip")
def test_what_is_read_is_prepared_without_the_rows_that_fail():
    lines = ["1,a", "3,b", "oops", "5,a"]

    def read(line):
        return {"n": float(line.split(",")[0]), "kind": line[-1]}

    x = fed(learnt(lines, {"n": Number("minmax")}, read=read, on_error="skip"))
    assert (x["n"].ravel().tolist(), x["kind"].tolist()) == ([0, 0.5, 1], [2, 3, 2])


def test_records_as_json_gives_them():
    feeder = DataFeeder(TABLE, **LABELLED).learn()
    records = json.loads(TABLE.to_json(orient="records", date_format="iso"))
    assert_close(feeder.with_data(records).to_numpy()[:2], feeder.to_numpy()[:2])
    nothing = fed(feeder, [dict.fromkeys(TABLE.columns[:-1])])
    assert_same(fed(feeder, [{}]), nothing)
    assert_same(fed(feeder, [{"label": 1}]), nothing)
    assert_same(fed(feeder, [records[0] | {"note": "?"}]), fed(feeder, records[:1]))
    with pytest.raises(DataError, match="Record 1 lacks 'age'.*'agee'"):
        feeder.with_data([records[0], {"agee": 3}])


def test_records_without_prepare():
    options = {"columns": ["age", "rooms", "seen"], "by_column": True, "fill": {"age": 9}}
    feeder = DataFeeder(TABLE, **options)
    x = fed(feeder, [{"rooms": 2, "seen": "1970-01-01T00:00:01Z", "town": "Oslo"}])
    assert [column.item() for column in x.values()] == [9, 2, 10**9]
    with pytest.raises(DataError, match="rooms.*missing value"):
        feeder.with_data([{"seen": "2020-01-01"}])
    matrix = DataFeeder(TABLE, columns=["age", "rooms"], fill=9)
    assert fed(matrix, [{"rooms": 2}, {"age": 1.5, "rooms": None}]).tolist() == [[9, 2], [1.5, 9]]
