"""Classes, ignored labels, weights and decoding."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import assert_same

from tffeed import DataError, DataFeeder

X, IDS = np.zeros(4), np.array([1, 0, 2, 1])
HOT = np.eye(3, dtype="f4")[IDS]


def train_batch(y, **options):
    [batch] = DataFeeder(X, y, shuffle=False, **options).batches("train")
    return batch


@pytest.mark.parametrize(
    ("y", "options", "classes"),
    [
        (["b", "a", "ü", "b"], {"n_classes": 3}, ["a", "b", "ü"]),
        (pd.DataFrame({"t": list("bacb")}), {"n_classes": 3}, list("abc")),
        (np.array(list("bacb"))[:, None], {"n_classes": 3}, list("abc")),
        (pd.Categorical(list("yzxy"), list("zyx")), {"n_classes": 3}, list("zyx")),
        (pd.Categorical([20, 10, 30, 20]), {"n_classes": 3}, [10, 20, 30]),
        (list("yzxy"), {"classes": np.array(list("zyx"))}, list("zyx")),
        ([-1, 1, 0.5, -1], {"classes": [1, -1, 0.5]}, [1, -1, 0.5]),
        (HOT, {"n_classes": 3}, [0, 1, 2]),
        (HOT.astype(bool).tolist(), {"classes": list("abc")}, list("abc")),
        (sp.csr_matrix(HOT), {"n_classes": 3}, [0, 1, 2]),
        (pd.get_dummies(IDS), {"n_classes": 3}, [0, 1, 2]),
    ],
)
def test_label_forms(y, options, classes):
    feeder = DataFeeder(X, y, **options)
    assert (feeder.n_classes, feeder.classes) == (3, classes)
    assert_same(feeder.to_numpy().y, HOT)
    assert_same(feeder.with_options(one_hot=False).to_numpy().y, IDS)
    assert feeder.decode(HOT).tolist() == [classes[id] for id in IDS]


def test_bool_labels_and_one_column_of_scores():
    feeder = DataFeeder(X, IDS == 1, n_classes=2, one_hot=False)
    assert_same(feeder.to_numpy().y, np.array([1, 0, 0, 1]))
    assert_same(feeder.decode([[0.2], [0.6]]), np.array([False, True]))
    assert_same(feeder.decode([0.2, 0.6], threshold=0.7), np.array([False, False]))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[1, 1, 0]] * 4, {"n_classes": 3}, "multi_label=True.* leave n_classes unset"),
        ([[0.1, 0.9]] * 4, {"n_classes": 2}, "soft labels"),
        (list("abab"), {"n_classes": 3}, "has 2 classes: 'a', 'b'"),
        (list("abab"), {"classes": ["a", "c"]}, "unknown class in 2 rows, first in row 1: 'b'"),
        (list("abab"), {"n_classes": 1}, "other than numbers"),
        (["a", None, "b", "a"], {"n_classes": 2}, "missing label .* row 1"),
        ([-1, 1, 1, 1], {"n_classes": 2}, "list the values in classes"),
        (IDS, {"classes": [0, 1, 1]}, "distinct"),
        (IDS, {"classes": [0, 1, 2], "n_classes": 4}, "classes lists 3"),
        (IDS, {"n_classes": 3, "class_weight": {3: 1}}, "the class 3, which y does not have"),
        (IDS, {"class_weight": {"a": 1}}, "holds numbers"),
        (IDS / 2, {"class_weight": "balanced"}, "needs class labels"),
        (IDS / 2, {"class_weight": {0: 2}}, "needs class labels"),
        (HOT, {"class_weight": {0: 2}}, "n_classes"),
        (list("abab"), {"class_weight": "balanced"}, "needs n_classes"),
        ({"a": IDS}, {"class_weight": {0: 2}}, "class_weight has the key '0'"),
        ({"a": IDS}, {"sample_weight": {"b": X}}, "matches no key of y"),
        (IDS, {"sample_weight": [1, np.nan, 1, 1]}, "sample_weight has a missing value"),
        (IDS, {"sample_weight": np.ones((4, 3))}, "one weight per row"),
        (IDS, {"balance": True, "class_weight": "balanced"}, "twice"),
    ],
)
def test_bad_labels(y, options, message):
    with pytest.raises(ValueError, match=message):
        train_batch(y, **options)


def test_a_sequence_as_long_as_the_classes_is_a_sequence():
    assert train_batch([[0, 2, 1]] * 4, n_classes=3).y.shape == (4, 3, 3)


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        ([1, 255, 0, 1], {"n_classes": 2, "ignore_label": 255}, [1, 0, 0, 1]),
        ([1, None, 0, 1], {"n_classes": 2, "ignore_label": np.nan}, [1, 0, 0, 1]),
        (list("b?ab"), {"n_classes": 2, "ignore_label": "?"}, [1, 0, 0, 1]),
        (["b", None, "a", "b"], {"n_classes": 2, "ignore_label": pd.NA}, [1, 0, 0, 1]),
        ([1.5, np.nan, 0, 1], {"ignore_label": np.nan}, [1.5, 0, 0, 1]),
        (pd.array([2, None, 0, 1], "Int8"), {"ignore_label": np.nan}, [2, 0, 0, 1]),
        ([2, -9, 0, 1], {"ignore_label": -9}, [2, 0, 0, 1]),
    ],
)
def test_ignored_labels(y, options, expected):
    batch = train_batch(y, one_hot=False, **options)
    assert (batch.y.tolist(), batch.weight.tolist()) == (expected, [1, 0, 1, 1])


def test_weights_of_masks_are_per_pixel():
    masks = np.tile(np.uint8([[0, 1], [255, 1]]), (4, 1, 1))
    options = {"n_classes": 2, "ignore_label": 255, "class_weight": {1: 5}}
    batch = train_batch(masks, sample_weight=[1, 2, 3, 4], **options)
    assert_same(batch.weight, np.float32([[[w, 5 * w], [0, 5 * w]] for w in (1, 2, 3, 4)]))


@pytest.mark.parametrize("options", [{}, {"n_classes": 4}])
def test_balanced_class_weights(options):
    weight = train_batch(IDS, class_weight="balanced", **options).weight
    np.testing.assert_allclose(weight, [4 / 6, 4 / 3, 4 / 3, 4 / 6])


def test_weights_by_key():
    y = {"z": list("baab"), "a": IDS, "r": IDS / 2}
    batch = train_batch(
        y,
        n_classes={"z": 2, "a": 3},
        class_weight={"z": {"a": 10}},
        sample_weight={"z": [1, 2, 3, 4], "a": np.full(4, 2)},
    )
    expected = {"z": [1, 20, 30, 4], "a": [2] * 4, "r": [1] * 4}
    assert_same(batch.weight, {key: np.float32(own) for key, own in expected.items()})


def test_decode():
    feeder = DataFeeder(X, {"c": list("bacb"), "r": X}, n_classes={"c": 3})
    decoded = feeder.decode({"r": X, "c": HOT})
    assert (decoded["c"].tolist(), decoded["r"] is X) == (list("bacb"), True)
    pair = DataFeeder(X, (IDS, IDS), n_classes=3)
    assert_same(pair.decode([HOT, HOT]), (IDS, IDS))
    with pytest.raises(ValueError, match=r"3 classes, .* shape \(4, 2\)"):
        feeder.decode({"c": HOT[:, :2]})
    with pytest.raises(ValueError, match="mirror y"):
        feeder.decode(HOT)
    with pytest.raises(ValueError, match="NaN"):
        feeder.decode({"c": HOT * np.nan})
    with pytest.raises(ValueError, match="no classes"):
        DataFeeder(X, X).decode(X)


def test_one_hot_and_ids_share_an_encoding():
    assert_same(DataFeeder(X, IDS, 3).with_data(X, HOT).to_numpy().y, HOT)
    assert_same(DataFeeder(X, HOT, 3).with_data(X, IDS).to_numpy().y, HOT)
    with pytest.raises(DataError, match="no labels"):
        DataFeeder(X).with_data(X, IDS)


def test_one_hot_rows_are_not_encoded_twice():
    rows = [[0, 1, 0], [-1, -1, -1], [0, 0, 1], [0, 1, 0]]
    assert train_batch(rows, n_classes=3, ignore_label=-1).weight.tolist() == [1, 0, 1, 1]
    assert_same(train_batch(HOT.tolist(), n_classes=3, pad_value=0).y, HOT)
    with pytest.raises(DataError, match="3 one-hot columns, but n_classes is 4"):
        train_batch(HOT > 0, n_classes=4)
    with pytest.raises(DataError, match="another order"):
        train_batch(pd.get_dummies(list("bacb")), classes=list("cba"))
    with pytest.raises(ValueError, match=r"dict\(frame\)"):
        train_batch(pd.DataFrame({"a": [0, 1] * 2, "b": [1, 0] * 2}), n_classes={"a": 2, "b": 2})


def test_one_setting_for_all_outputs_applies_where_it_can():
    y = {"text": list("abbb"), "amount": [1, 2, 2, -1]}
    options = {"n_classes": {"text": 2, "amount": 0}, "class_weight": "balanced"}
    weight = train_batch(y, ignore_label=-1, **options).weight
    np.testing.assert_allclose(
        [weight["text"], weight["amount"]], [[2, *[2 / 3] * 3], [1, 1, 1, 0]]
    )


def test_float32_labels_match_python_floats():
    assert train_batch(np.float32([0.1, 0.2] * 2), classes=[0.2, 0.1], one_hot=False).y[0] == 1
    options = {"ignore_label": -999.9, "class_weight": "balanced"}
    assert train_batch([0, 1, 2, -999.9], **options).weight.tolist() == [1, 1, 1, 0]


def test_the_dtype_of_class_labels():
    assert_same(train_batch(IDS, n_classes=3, dtype={"y": "f8"}).y, HOT.astype("f8"))
    assert train_batch(IDS, n_classes=3, one_hot=False, dtype={"y": "i4"}).y.dtype == np.int32
    with pytest.raises(ValueError, match="do not fit"):
        train_batch(IDS, n_classes=300, one_hot=False, dtype={"y": "i1"})


@pytest.mark.parametrize("large", [2**60, 2**63])
def test_large_class_values_stay_apart(large):
    classes = [5, large + 1, large + 2]
    feeder = DataFeeder(X, np.array(classes, "u8")[IDS], classes=classes)
    assert_same(feeder.to_numpy().y, HOT)
    assert feeder.decode(HOT).tolist() == [classes[id] for id in IDS]


def test_a_sparse_column_of_labels():
    assert_same(DataFeeder(X, sp.csr_matrix(IDS[:, None]), 3).to_numpy().y, HOT)


def test_an_infinite_weight():
    with pytest.raises(DataError, match="sample_weight has an infinite value .* row 2"):
        DataFeeder(X, IDS, sample_weight=[1, 1, np.inf, 1])


def test_class_weights_are_checked_at_the_call():
    with pytest.raises(DataError, match="class_weight needs class labels"):
        DataFeeder(X, IDS / 2, class_weight={1: 2})
    part = DataFeeder(X, IDS, 3).subset([0, 1])
    with pytest.raises(ValueError, match="has the class 7"):
        part.with_options(class_weight={7: 2})
    with pytest.raises(ValueError, match="bucket needs"):
        part.with_options(bucket=True)
