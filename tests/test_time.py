"""Windows that know the clock, columns known ahead, and the latest window."""

import dask.dataframe as dd
import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_dataset_equals_batches, assert_same, flat

from tffeed import DataError, DataFeeder, StreamingDataFeeder, make_feeder
from tffeed.order import series
from tffeed.prepare import Number

START = pd.Timestamp("2024-01-01")
OPTIONS = {"target": "sales", "columns": ["sales", "promo", "hour"], "batch_size": 4}
CUT = {"horizon": [1, 2], "groups": "shop", "time": "at"}


def shops(hours):
    """Each row's sales tell its shop and hour."""
    rows = [(shop, hour) for shop, own in hours.items() for hour in own]
    frame = pd.DataFrame(rows, columns=["shop", "hour"])
    sales = 100.0 * frame["shop"].map(lambda shop: ord(shop) - 96) + frame["hour"]
    at = START + pd.to_timedelta(frame["hour"], unit="h")
    return frame.assign(at=at, sales=sales, promo=-sales)


SALES = shops({"a": [*range(8), *range(10, 30)], "b": range(15, 40)})
SALES = SALES.sample(frac=1, random_state=0).reset_index(drop=True)
COMING = shops({"b": range(45, 37, -1), "a": range(28, 33), "c": [1]}).drop(columns="sales")
KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


def steps_kept(times, kind="pandas", **how):
    frame = pd.DataFrame({"at": times, "value": 0.0}).iloc[::-1].reset_index(drop=True)
    feeder = make_feeder(KINDS[kind](frame), columns=["value"])
    return feeder.windows(2, time="at", **how).n_samples


@pytest.mark.parametrize("seed", range(4))
def test_windows_are_those_of_a_plain_search(seed, monkeypatch):
    monkeypatch.setattr(series, "_SLICE", 16)
    rng = np.random.default_rng(seed)
    frame = shops({shop: np.flatnonzero(rng.random(40) < 0.9) for shop in "abcde"})
    layouts = {0: frame, 1: frame.sort_values("at", ascending=False)}
    frame = layouts.get(seed, frame.iloc[rng.permutation(len(frame))])
    windows = DataFeeder(frame, **OPTIONS).windows(3, **CUT)
    known, (x, y, _, index, *_) = set(frame["sales"]), windows.to_numpy()
    assert sorted(x[:, 0, 0]) == sorted(s for s in known if all(s + k in known for k in range(5)))
    assert (np.hstack([x[..., 0], y]) == x[:, :1, 0] + np.arange(5)).all()
    assert (frame["sales"].to_numpy()[index] == x[:, 0, 0]).all()
    assert (frame["sales"].to_numpy()[windows.label_index] == y).all()


def test_stride_begins_anew_after_a_gap():
    windows = DataFeeder(shops({"a": [*range(7), *range(9, 15)]}), **OPTIONS)
    assert windows.windows(2, stride=3, time="at").to_numpy().y.tolist() == [102, 105, 111, 114]


@pytest.mark.parametrize(
    "freq", ["h", "6h", "D", "B", "W-WED", "MS", "ME", "BME", "BMS", "QE", "YS", "15min"]
)
@pytest.mark.parametrize("zone", [None, "Pacific/Auckland"])
def test_calendar_steps_and_clock_changes_are_no_gaps(freq, zone):
    times = pd.date_range("2024-03-28" if freq != "h" else "2024-04-06", periods=60, freq=freq)
    if freq in ("h", "15min"):
        times = pd.date_range(times[0], periods=60, freq=freq, tz=zone)
    else:
        times = times.tz_localize(zone)
    times = times.delete(50)
    assert steps_kept(times) == steps_kept(times, freq=freq) == 57


def test_every_source_keeps_the_zone():
    times = pd.date_range("2024-01-01", periods=14, freq="MS", tz="Europe/Berlin")
    assert [steps_kept(times, kind) for kind in KINDS] == [13] * len(KINDS)
    assert steps_kept(times.map(pd.Timestamp.isoformat)) == 13
    assert DataFeeder(np.arange(14)).windows(2, time=list(times.to_pydatetime())).n_samples == 13
    cached = StreamingDataFeeder([{"at": at} for at in times]).cache()
    assert cached.windows(2, time="at").n_samples == 13


@pytest.mark.parametrize(
    "times",
    [
        np.uint8([0, 50, 100, 200, 250]),
        np.array([1, 2, 3, 5, 6]) * 0.1,
        np.array([1, 2, 3, 5, 6]) / 3 + 1.7e9,
        pd.to_timedelta([1, 2, 3, 5, 6], unit="ms"),
        ["2024-01", "2024-02", "2024-03", "2024-05", "2024-06"],
        pd.PeriodIndex(["2024Q1", "2024Q2", "2024Q3", "2025Q1", "2025Q2"], freq="Q"),
        pd.to_datetime(["2024-01-15", "2024-02-15", "2024-03-15", "2024-05-15", "2024-06-15"]).date,
    ],
)
def test_kinds_of_time(times):
    assert steps_kept(times) == 3


def test_freq_overrides_the_guess():
    days = pd.bdate_range("2024-12-16", periods=15).drop("2024-12-25")
    holidays = pd.offsets.CustomBusinessDay(holidays=["2024-12-25"])
    assert [steps_kept(days, freq=freq) for freq in (None, "D", holidays)] == [12, 10, 13]
    assert steps_kept([0, 1, 3, 5, 7], freq=1) == 1


@pytest.mark.parametrize(
    ("times", "how", "message"),
    [
        ([0, 1, 1, 2], {}, "Rows 1 and 2 are both at 1"),
        ([0, 1, None], {}, "missing value in row 0"),
        (["2024-01-01", "1/2/2024"], {}, "'1/2/2024' in row 0"),
        ([True, False], {}, "dates, durations or finite numbers"),
        ([0, 1], {"freq": "h"}, "freq must be a number"),
        ([0, 1], {"freq": 0}, "must be positive"),
        (pd.date_range(START, periods=3), {"freq": "h"}, "in steps of 0 days 01:00:00"),
    ],
)
def test_bad_times(times, how, message):
    with pytest.raises((TypeError, ValueError), match=message):
        steps_kept(times, **how)


def test_a_group_without_a_window_warns():
    feeder = DataFeeder(shops({"a": range(9), "b": [0, 1, 2, 4, 5, 6], "c": [0]}), **OPTIONS)
    with pytest.warns(UserWarning, match="2 of the groups.*'b', 'c'") as caught:
        assert feeder.windows(3, **CUT).n_samples == 5
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="1 of the groups.*'c'"):
        assert feeder.windows(3, groups="shop").n_samples == 9


def test_ordered_parts_meet_at_one_moment():
    windows, at = DataFeeder(SALES, **OPTIONS).windows(3, **CUT), SALES["at"].to_numpy()
    for train, val in [windows.split(0.6, 0.4, ordered=True), *windows.kfold(2, ordered=True)]:
        moment = at[val.index].min()
        over = at[windows.label_index].max(axis=1) < moment
        assert train.index.tolist() == windows.index[over].tolist()
    assert val.index.tolist() == windows.index[at[windows.index] >= moment].tolist()


def test_times_of_a_part_and_of_its_cache():
    part, kept = DataFeeder(SALES, **OPTIONS).subset(mask := SALES["shop"] == "b"), SALES[mask]
    for feeder, time in [(part, "at"), (part, kept["at"]), (part.cache(), kept["at"].to_numpy())]:
        windows = feeder.windows(3, time=time)
        assert SALES["sales"][windows.label_index].tolist() == list(range(218, 240))


@pytest.mark.parametrize("kind", KINDS)
def test_future_and_latest(kind):
    feeder = make_feeder(KINDS[kind](SALES), **OPTIONS)
    windows = feeder.windows(3, **CUT, future=["hour", "promo"])
    assert windows.input_shape == {"past": (None, 3, 3), "future": (None, 2, 2)}
    for batch in windows.batches("train"):
        assert (batch.x["future"][..., 1] == -batch.y).all()
        assert (batch.x["past"][:, -1:, 0] + [1, 2] == batch.y).all()
    latest = windows.latest(KINDS[kind](COMING))
    x, y, *_ = latest.to_numpy()
    order = np.argsort(SALES["shop"][latest.index].to_numpy())
    assert x["past"][order, :, 0].tolist() == [[127, 128, 129], [237, 238, 239]]
    assert x["future"][order].tolist() == [[[30, -130], [31, -131]], [[40, -240], [41, -241]]]
    assert (y, latest.input_shape) == (None, windows.input_shape)


def test_future_works_with_everything():
    options = OPTIONS | {"by_column": True, "columns": ["sales", "shop"], "sample_weight": "hour"}
    windows = DataFeeder(SALES, **options).windows(3, **CUT, future="shop")
    assert windows.input_shape["future"] == {"shop": (None, 2)}
    assert_dataset_equals_batches(windows, "train")
    assert_same(windows.cache().to_numpy(), windows.to_numpy())
    assert_same(windows.with_data(SALES).to_numpy(), windows.to_numpy())
    assert windows.stats().x["future"]["shop"].count == 2 * windows.n_samples
    assert sorted(np.hstack([windows.shard(at, 2).index for at in (0, 1)])) == sorted(windows.index)
    epoch = flat(windows.with_options().batches("train"))
    assert flat(windows.batches("train", start_step=2)) == epoch[8:]
    assert sorted(windows.latest(COMING).to_numpy().x["future"]["shop"][:, 1]) == [b"a", b"b"]
    assert len(windows.plot_samples(2).axes) == len(windows.latest(COMING).plot_samples().axes)


@pytest.mark.parametrize("by_column", [False, True])
def test_future_columns_are_prepared_as_in_the_past(by_column):
    frame = SALES.assign(promo=SALES["promo"].where(SALES["hour"] != 3))
    options = {"columns": ["promo", "sales", "at", "shop"], "prepare": {"sales": Number()}}
    feeder, known = (
        DataFeeder(frame, **OPTIONS | options, by_column=by_column),
        ["shop", "at", "promo"],
    )
    train, _ = feeder.windows(3, **CUT, future=known).split(0.7, 0.3, ordered=True)
    old = train.with_data(frame[frame["hour"] < 28])
    coming, whole = old.latest(frame), train.with_data(frame)
    same = whole.subset(
        [whole.index.tolist().index(row) for row in frame.index[frame["hour"] < 28][coming.index]]
    )
    assert_same(coming.to_numpy().x, same.to_numpy().x)
    assert_same(same.cache().to_numpy().x, same.to_numpy().x)
    np.testing.assert_allclose(
        np.sort(coming.decode(same.to_numpy().y), 0), [[128, 129], [228, 229]]
    )


def test_keras_takes_past_and_future():
    windows = DataFeeder(SALES, **OPTIONS).windows(3, **CUT, future="promo")
    inputs = windows.keras_inputs()
    joined = keras.layers.Concatenate()([keras.layers.Flatten()(own) for own in inputs.values()])
    model = keras.Model(inputs, keras.layers.Dense(2)(joined))
    assert model.predict(windows.latest(COMING).dataset("predict"), verbose=0).shape == (2, 2)


def test_new_data_keeps_the_step_and_may_be_just_long_enough():
    windows = DataFeeder(SALES, **OPTIONS).windows(3, **CUT)
    with pytest.raises(ValueError, match="in steps of 0 days 01:00:00"):
        windows.with_data(shops({"a": range(0, 20, 2)}))
    recent = windows.with_data(shops({"c": [7, 5, 6]}))
    assert recent.latest().to_numpy().x[..., 0].tolist() == [[305, 306, 307]]
    for use in (lambda: recent.dataset("predict"), recent.cache, recent.stats):
        with pytest.raises(ValueError, match=r"forecast from these with latest\(\)"):
            use()


def test_latest_of_parts_and_without_times():
    frame = SALES.sort_values("at").assign(busy=lambda own: own["hour"] % 2)
    options = OPTIONS | {"target": "busy", "n_classes": 2, "class_weight": "balanced"}
    windows = DataFeeder(frame, **options).windows(2, horizon=[1, 2], groups="shop")
    train, _ = windows.split(0.5, 0.5, ordered=True)
    assert train.latest().to_numpy().x[..., 0].tolist() == [[128, 129], [238, 239]]
    assert train.latest().decode([[0.9, 0.1], [0.2, 0.3]]).tolist() == [[1, 0], [0, 0]]
    assert [part.latest().n_samples for part in windows.split(0.5, 0.5, groups="shop")] == [1, 1]
    ahead = DataFeeder(frame, **OPTIONS).windows(2, horizon=2, future="promo")
    assert ahead.latest({"promo": [5, 6]}).to_numpy().x["future"].tolist() == [[[5], [6]]]


def test_what_a_forecast_refuses():
    feeder = DataFeeder(SALES, **OPTIONS)
    windows, late = feeder.windows(3, **CUT, future="promo"), shops({"a": [*range(9), 11]})
    for call, message in [
        (feeder.latest, r"result of windows\(\)"),
        (windows.latest, "Pass latest.. a frame"),
        (lambda: feeder.windows(3, freq="h"), "Pass time"),
        (lambda: feeder.windows(3, future="sales"), "show the model its labels"),
        (lambda: feeder.windows(3, future="shop"), "add it to columns"),
        (lambda: feeder.windows(3).latest(COMING), "no future columns"),
        (lambda: windows.latest(COMING.drop(columns="promo")), "lacks the column 'promo'"),
        (lambda: windows.latest(COMING[COMING["shop"] != "a"]), "steps of 'a' after.*has 0"),
        (lambda: windows.latest(COMING[COMING["hour"] != 41]), "lacks a step of 'b'"),
        (lambda: windows.latest(pd.concat([COMING, COMING])), "are both at"),
        (lambda: windows.latest(COMING.assign(promo=np.nan)), r"future\['promo'\].*missing"),
        (lambda: feeder.with_data(late).windows(3, **CUT).latest(), "of 'a' crosses a gap"),
    ]:
        with pytest.raises((ValueError, DataError), match=message):
            call()


def test_new_rows_for_finished_windows_are_sent_to_the_feeder_that_cuts():
    rows = pd.DataFrame({"shop": np.repeat(["a", "b"], 10), "sales": np.arange(20.0)})
    windows = DataFeeder(rows, target="sales", columns=["sales"]).windows(3, groups="shop")
    for finished in (windows.latest(), windows.cache()):
        with pytest.raises(DataError, match=r"the feeder that windows\(\) returned"):
            next(finished.with_data(rows).batches("predict"))
    assert windows.with_data(rows).latest().n_samples == 2
