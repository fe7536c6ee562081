"""Labels that are lists of classes."""

import json

import dask.dataframe as dd
import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from support import assert_dataset_equals_batches, assert_same

from tffeed import DataFeeder, StreamingDataFeeder, make_feeder

X = np.arange(5.0)
TAGS = [["b", "a"], [], ["c", "c"], ["a"], ["a", "c"]]
IDS = [["abc".index(tag) for tag in row] for row in TAGS]
ROWS = np.float32([[1, 1, 0], [0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 1]])
FRAME = pd.DataFrame({"x": X, "tags": pd.Series(TAGS, dtype=pd.ArrowDtype(pa.list_(pa.string())))})


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (TAGS, {}),
        (list(map(set, TAGS)), {}),
        (pd.Series(list(map(tuple, TAGS))), {"n_classes": 3}),
        (IDS, {"n_classes": 3, "one_hot": False}),
        ([[10 * id for id in row] for row in IDS], {"classes": [0, 10, 20]}),
        (ROWS > 0, {"classes": list("abc")}),
        (scipy.sparse.csr_matrix(ROWS), {"n_classes": 3}),
        (pd.DataFrame(ROWS, columns=list("abc")), {}),
    ],
)
def test_kinds_of_label(labels, options):
    feeder = DataFeeder(X, labels, multi_label=True, **options)
    assert_same(feeder.to_numpy()[1:3], (ROWS, None))
    assert feeder.decode(ROWS * 0.6)[:2] == [feeder.classes[:2], []]
    assert feeder.decode(ROWS * 0.6, threshold=0.7) == [[]] * 5
    encoding = json.loads(json.dumps(feeder.encoding))
    assert_same(DataFeeder(X, labels, encoding=encoding).cache().to_numpy().y, ROWS)


@pytest.mark.parametrize("source", ["memory", "dask", "stream", "cache"])
def test_weights_and_counts_from_every_source(source):
    data = {"dask": dd.from_pandas(FRAME, 3), "stream": lambda: (FRAME[:2], FRAME[2:])}
    classes = list("abc") if source == "stream" else None
    options = {"target": "tags", "multi_label": True, "classes": classes, "shuffle": False}
    feeder = make_feeder(data.get(source, FRAME), **options)
    feeder = feeder.cache() if source == "cache" else feeder
    assert feeder.stats().y.class_counts == {"a": 3, "b": 1, "c": 2}
    assert_dataset_equals_batches(feeder)
    weights = {"listed": ({"a": 3}, [2, 1, 1, 3, 2]), "balanced": ("balanced", [4, 3, 3, 2, 2.5])}
    for name, (asked, expected) in list(weights.items())[: 1 if source == "stream" else 2]:
        [batch] = feeder.with_options(class_weight=asked).batches("train")
        np.testing.assert_allclose(batch.weight * (3 if name == "balanced" else 1), expected, 1e-6)


def test_by_key_beside_a_class_and_padded_inputs():
    y = {"tags": TAGS, "kind": [0, 1, 0, 1, 1]}
    feeder = DataFeeder(IDS, y, {"kind": 2}, multi_label=["tags"], pad_value=0)
    assert feeder.output_shape == {"tags": (None, 3), "kind": (None, 2)}
    decoded = feeder.decode(feeder.to_numpy().y)
    assert (decoded["tags"][4], decoded["kind"].tolist()) == (["a", "c"], y["kind"])


def test_a_missing_list_may_be_ignored():
    feeder = DataFeeder(X[:3], [["a"], None, ["b"]], multi_label=True, ignore_label=np.nan)
    batch, stats = feeder.to_numpy(), feeder.stats().y
    assert (batch.y.tolist(), batch.weight.tolist()) == ([[1, 0], [0, 0], [0, 1]], [1, 0, 1])
    assert (stats.count, stats.missing) == (2, 1)


def test_windows_keras_and_plots():
    feeder = DataFeeder(X, TAGS, multi_label=True, class_weight="balanced")
    windows = feeder.windows(2, horizon=[1, 2])
    assert windows.decode(windows.to_numpy().y)[0] == [["c"], ["a"]]
    model = keras.Sequential([feeder.keras_inputs(), keras.layers.Dense(3, "sigmoid")])
    model.compile("sgd", "binary_crossentropy")
    assert np.isfinite(
        model.fit(feeder.dataset("train"), shuffle=False, verbose=0).history["loss"]
    ).all()
    titles = [a.get_title("left") for a in feeder.plot_samples(predictions=ROWS[::-1]).axes]
    assert titles[0] == "a b\n✗ predicted a c"
    assert titles[1:3] == ["none\n✗ predicted a", "c\npredicted c"]


def test_refusals():
    def tagged(labels, **options):
        return DataFeeder(X[: len(labels)], labels, **{"multi_label": True} | options)

    for call, message in [
        (lambda: tagged(["a|b", "c"]), "single values, not lists"),
        (lambda: tagged(TAGS).with_data(X[:1], ["a"]), "no list"),
        (lambda: tagged(TAGS).with_data(X[:2], [[], ["a", "z"]]), "(?s)unknown class.*row 1"),
        (lambda: tagged([["a"], None, ["b"]]), "missing label"),
        (lambda: tagged(IDS), "needs classes, or n_classes"),
        (lambda: tagged(IDS, n_classes=2), "outside 0..1"),
        (lambda: tagged(IDS, n_classes=3).with_data(X, ROWS), "0/1 row among lists"),
        (lambda: tagged(ROWS / 2, n_classes=3), "other than 0 or 1"),
        (lambda: tagged([[0, -1], [1]], n_classes=3, ignore_label=-1), "beside a class"),
        (lambda: tagged(TAGS, multi_label=["tags"]), "has the key 'tags'"),
        (lambda: tagged(TAGS, balance=True), "Use class_weight"),
        (lambda: tagged(TAGS).split(0.5, 0.5, stratify=True), "array of strata"),
        (lambda: tagged(TAGS).decode(np.ones((2, 2))), "one score per class"),
        (lambda: DataFeeder(X, multi_label=True), "needs labels"),
        (lambda: StreamingDataFeeder([(1, ["a"])], multi_label=True).classes, "List them"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
