"""Subsets, splits, folds, balance and windows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from support import assert_dataset_equals_batches, assert_same, flat, numbered, order

from tffeed import DataError, DataFeeder, load, make_feeder

X, IDS = numbered(100)
CLASSES = np.repeat([0, 1, 2], [70, 20, 10])
GROUPS = IDS % 7


def rows(feeder):
    """A feeder's rows, checked to be the same in training and evaluation."""
    batch = feeder.to_numpy()
    assert_same(batch.x, X[batch.index])
    assert sorted(flat(feeder.batches("train"))) == sorted(batch.index)
    return batch.index.tolist()


def test_subset(make_table):
    feeder = make_table(X, IDS, shuffle_buffer=10)
    part = feeder.subset([90, 5, -1, 5, 41])
    assert rows(part) == [90, 5, 99, 5, 41]
    assert rows(part.subset([True, False, False, True, True])) == [90, 5, 41]
    assert rows(feeder.subset(IDS % 9 == 0)) == list(range(0, 100, 9))
    for bad, error in [
        ([100], IndexError),
        ([True], ValueError),
        ([0.5], TypeError),
        ([], DataError),
    ]:
        with pytest.raises(error):
            feeder.subset(bad)


def test_random_splits(make_table):
    feeder = make_table(X, CLASSES, shuffle_buffer=10)
    parts = list(map(rows, feeder.split(0.7, 0.2, 0.1)))
    assert list(map(len, parts)) == [70, 20, 10]
    assert sorted(row for part in parts for row in part) == IDS.tolist()
    assert all(part == sorted(part) for part in parts)
    assert parts == list(map(rows, DataFeeder(X).split(0.7, 0.2, 0.1)))
    assert parts != list(map(rows, feeder.split(0.7, 0.2, 0.1, random_state=1)))


@pytest.mark.parametrize("stratify", [True, "c", CLASSES, np.array(list("abc"))[CLASSES]])
def test_stratified(make_table, stratify):
    feeder = make_table(X, {"c": CLASSES})
    counts = [
        np.bincount(CLASSES[rows(p)]).tolist() for p in feeder.split(0.9, 0.1, stratify=stratify)
    ]
    assert counts == [[63, 18, 9], [7, 2, 1]]
    held_out = []
    for train, val in feeder.kfold(5, stratify=stratify):
        assert np.bincount(CLASSES[rows(val)]).tolist() == [14, 4, 2]
        assert sorted(rows(train) + rows(val)) == IDS.tolist()
        held_out += rows(val)
    assert sorted(held_out) == IDS.tolist()


@pytest.mark.parametrize("lazy", [False, True])
def test_groups(lazy):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "who": [f"p{g}" for g in GROUPS]})
    feeder = make_feeder(dd.from_pandas(frame, 6) if lazy else frame, columns=["a", "b"])
    by_name = [rows(val) for _, val in feeder.kfold(3, groups="who")]
    assert by_name == [rows(val) for _, val in feeder.kfold(3, groups=GROUPS)]
    assert sorted(g for val in by_name for g in set(GROUPS[val])) == list(range(7))
    past, future = map(rows, feeder.split(0.5, 0.5, groups="who", ordered=True))
    for group in range(7):
        own = [[row for row in part if GROUPS[row] == group] for part in (past, future)]
        assert own[0] + own[1] == IDS[group::7].tolist()
        assert abs(len(own[0]) - len(own[1])) <= 1


def test_stratified_groups_and_uneven_groups():
    train, val = map(rows, DataFeeder(X, CLASSES).split(0.5, 0.5, groups=IDS // 5, stratify=True))
    assert np.bincount(CLASSES[val]).tolist() == [35, 10, 5]
    assert not {row // 5 for row in train} & {row // 5 for row in val}
    parts = DataFeeder(X).split(0.8, 0.1, 0.1, groups=np.minimum(IDS, 2))
    assert sorted(part.n_samples for part in parts) == [1, 1, 98]


def test_ordered_folds_train_on_the_past():
    folds = [(rows(train), rows(val)) for train, val in DataFeeder(X).kfold(3, ordered=True)]
    assert folds == [(IDS[:n].tolist(), IDS[n : n + 25].tolist()) for n in (25, 50, 75)]


def test_a_repeated_row_stays_in_one_part():
    twice = DataFeeder(X).subset([*IDS, *IDS])
    for feeder in (twice, twice.cache()):
        train, val = map(rows, feeder.split(0.5, 0.5))
        assert not set(train) & set(val)
        with pytest.raises(ValueError, match="repeats rows"):
            feeder.split(0.5, 0.5, ordered=True)


def test_class_weights_come_from_the_parts_own_rows(make_table):
    part = make_table(X, CLASSES, class_weight="balanced").subset([0, 1, 2, 99])
    [batch] = part.batches("train")
    np.testing.assert_allclose(batch.weight, np.where(batch.index == 99, 2, 2 / 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.split(0.5, 0.4), "add up to 1"),
        (lambda f: f.split(0.999, 0.001), "leave a part empty"),
        (lambda f: f.split(0.5, 0.5, stratify=True, ordered=True), "one of them"),
        (lambda f: f.split(0.5, 0.5, groups=[1, 2]), "each of the 100 rows"),
        (lambda f: f.split(0.5, 0.5, groups=[1] * 99 + [None]), "missing value in row 99"),
        (lambda f: f.split(0.5, 0.5, groups=[1] * 100), "1 groups"),
        (lambda f: f.split(0.5, 0.5, stratify=True), "needs class labels"),
        (lambda f: f.kfold(1), "at least 2"),
        (lambda f: f.windows(100), "spans 101 rows"),
        (lambda f: f.windows(3).split(0.5, 0.5), "leak"),
        (lambda f: f.windows(3).kfold(2), "leak"),
        (lambda f: f.windows(3).split(0.5, 0.5, groups=IDS // 10), "share rows"),
        (lambda f: f.windows(3).cache().split(0.5, 0.5), "share rows"),
        (lambda f: f.split(0.5, 0.5)[0].windows(3), "holes"),
        (lambda f: f.windows(3).cache().cache().split(0.5, 0.5), "share rows"),
        (lambda f: load((kept := f.split(0.5, 0.5)[0].cache()).path).windows(3) and kept, "holes"),
        (lambda f: f.split(0.5, 0.5, groups=GROUPS)[0].windows(3), "Pass its groups"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(DataFeeder(X, IDS / 2))


def test_balance():
    feeder = DataFeeder(X, {"c": CLASSES, "id": IDS}, balance="c", batch_size=10)
    epochs = [flat(feeder.batches("train")) for _ in range(3)]
    counts = np.array([np.bincount(CLASSES[epoch]) for epoch in epochs])
    assert set(counts.ravel()) == {33, 34}
    assert counts.sum(axis=0).tolist() == [100] * 3
    common = [row for epoch in epochs[:2] for row in epoch if row < 70]
    assert len(set(common)) == len(common)
    assert {row for epoch in epochs for row in epoch} == set(IDS)
    assert flat(feeder.batches("eval")) == IDS.tolist()
    assert flat(feeder.batches("train", start_step=15)) == epochs[1][50:]
    assert sorted(
        row for i in (0, 1) for row in flat(feeder.shard(i, 2).batches("train"))
    ) == sorted(epochs[0])


def test_balance_never_draws_ignored_labels():
    feeder = DataFeeder(X, CLASSES, n_classes=3, ignore_label=1, balance=True)
    assert np.bincount(CLASSES[flat(feeder.batches("train"))]).tolist() == [50, 0, 50]


@pytest.mark.parametrize(("length", "horizon", "stride"), [(5, 1, 1), (9, 3, 4), (1, 0, 1)])
def test_windows_agree_with_keras(make_table, length, horizon, stride):
    feeder = make_table(X, IDS, batch_size=8, shuffle_buffer=12)
    feeder = feeder.windows(length, horizon=horizon, stride=stride)
    keras_windows = tf.keras.utils.timeseries_dataset_from_array(
        X, IDS[length + horizon - 1 :], length, stride, batch_size=1000
    )
    [(x, y)] = keras_windows.as_numpy_iterator()
    assert_same(feeder.to_numpy()[:2], (x, y))
    for batch in feeder.batches("train"):
        assert_same(batch[:2], (x[batch.index // stride], y[batch.index // stride]))
    assert_dataset_equals_batches(feeder, "train", start_step=1)


def test_windows_over_interleaved_groups(make_table):
    feeder = make_table(X, CLASSES, n_classes=3, sample_weight=IDS, shuffle_buffer=16)
    feeder = feeder.windows(3, horizon=[1, 2], groups=GROUPS)
    assert (feeder.input_shape, feeder.output_shape) == ((None, 3, 2), (None, 2, 3))
    assert flat(feeder.batches("eval")) == list(range(72))
    for each in (feeder, feeder.shard(1, 2), feeder.cache()):
        for batch in each.batches("train"):
            ahead = batch.index[:, None] + [21, 28]
            assert_same(batch.x, X[batch.index[:, None] + [0, 7, 14]])
            assert_same((batch.y.argmax(-1), batch.weight), (CLASSES[ahead], ahead.astype("f4")))


def test_new_data_gets_the_same_windows_and_the_last_one():
    frame = pd.DataFrame({"v": IDS, "next": IDS, "who": GROUPS})
    feeder = DataFeeder(frame, target="next", columns=["v"]).windows(4, groups="who")
    served = feeder.with_data(frame[["who", "v"]][:29])
    assert order(served.batches("predict")) == [list(range(8))]
    assert served.input_shape == feeder.input_shape == (None, 4, 1)


@pytest.mark.parametrize("groups", [None, GROUPS, IDS // 50])
def test_windows_in_two_parts_share_no_row(groups):
    feeder = DataFeeder(IDS, IDS).windows(2, horizon=1, groups=groups)
    splits = [feeder.split(0.6, 0.4, ordered=True), *feeder.kfold(2, ordered=True)]
    if groups is not None:
        splits += feeder.kfold(2, groups=groups)
    for parts in splits:
        train, val = ({*b.x.ravel(), *b.y} for b in (part.to_numpy() for part in parts))
        assert not train & val
    train, val = ({*b.x.ravel(), *b.y} for b in (part.to_numpy() for part in splits[0]))
    assert train | val == set(IDS)


def test_a_series_of_groups_or_a_mask_must_have_the_frames_index():
    frame = pd.DataFrame({"a": IDS, "g": GROUPS})[::-1]
    feeder = DataFeeder(frame)
    assert len(list(feeder.subset(frame.a > 89).kfold(2, groups=frame.g[:10]))) == 2
    for call in (feeder.subset, lambda values: feeder.split(0.5, 0.5, groups=values)):
        with pytest.raises(DataError, match="different indexes"):
            call(frame.sort_index().g > 3)


def test_groups_from_a_cache():
    frame = pd.DataFrame({"g": IDS // 50 + 2**24 * 2})
    assert DataFeeder(frame, by_column=True).cache().windows(3, groups="g").n_samples == 96
    with pytest.raises(DataError, match="Pass the values"):
        DataFeeder(frame, dtype="float32").cache().windows(3, groups="g")


@pytest.mark.parametrize("picks", [[3, 2, 1, 0], IDS[::-1], [5, 9, 5]])
def test_weights_follow_the_feeders_own_rows(make_table, picks):
    part = make_table(X, IDS).subset(picks)
    if make_table.source == "cache":
        with pytest.raises(ValueError, match="before calling cache"):
            part.with_options(sample_weight=picks)
        return
    own = 10 * np.array(picks)
    longer = [10 * IDS] if len(picks) < 100 else []
    for weights in (own, own.tolist(), pd.Series(own), *longer):
        weighted = part.with_options(sample_weight=weights).with_options(batch_size=2)
        assert weighted.to_numpy().weight.tolist() == own.tolist()


def test_weights_of_windows_and_weights_that_fit_no_rows():
    feeder = DataFeeder(X, IDS)
    windows = feeder.windows(3, groups=GROUPS)
    labels = windows.to_numpy().y
    for weights in (labels, IDS):
        assert windows.with_options(sample_weight=weights).to_numpy().weight.tolist() == [*labels]
    for part, weights, message in [
        (feeder.subset([1, 1]), [1, 2], "repeats row 1"),
        (feeder.subset([1, 2]), [1, 2, 3], "each of the 2 rows, or for all 100"),
        (feeder.windows(3, horizon=[1, 2]), IDS[:96], "several horizons"),
        (feeder.shard(0, 2), IDS[:50], "100 rows but sample_weight has 50"),
    ]:
        with pytest.raises(DataError, match=message):
            part.with_options(sample_weight=weights)


def test_a_longer_mask_follows_the_data_first_given():
    backwards = DataFeeder(X).subset(IDS[::-1])
    for feeder in (backwards, backwards.cache()):
        assert rows(feeder.subset(slice(10)).subset(IDS > 96)) == [99, 98, 97]
