"""An exported model answers raw rows as `predict` and `decode` do."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support import run_python
from test_prepare import LABELLED, TABLE, table

from tffeed import DataFeeder, numpy_hook
from tffeed.prepare import Category, Number

NO_INT = np.iinfo(np.int64).min


def model_for(feeder, outputs=2):
    inputs = feeder.keras_inputs()
    flat = [keras.layers.Flatten()(keras.layers.Rescaling(0.1)(i)) for i in tf.nest.flatten(inputs)]
    joined = keras.layers.Dropout(0.5)(keras.layers.concatenate(flat) if flat[1:] else flat[0])
    heads = tf.nest.map_structure(lambda n: keras.layers.Dense(n, "sigmoid")(joined), outputs)
    return keras.Model(inputs, heads)


def served(feeder, model, path):
    feeder.export(model, path)
    loaded = tf.saved_model.load(str(path))

    def serve(**columns):
        answer = loaded.signatures["serving_default"](**tf.nest.map_structure(tf.constant, columns))
        return {key: tensor.numpy() for key, tensor in answer.items()}

    return serve


def nanoseconds(column):
    return pd.to_datetime(column).to_numpy().astype("M8[ns]").view(np.int64)


def test_a_process_without_tffeed_answers_raw_rows(tmp_path):
    frame = TABLE.assign(label=np.where(TABLE["label"], "yes", "no"))
    feeder = DataFeeder(frame, **LABELLED).learn()
    model, new = model_for(feeder), table(20, seed=5).drop(columns="label")
    feeder.export(model, tmp_path)
    columns = {name: nanoseconds(new[name]).tolist() for name in ("seen", "paid")}
    columns |= {name: new[name].astype(object).fillna("").tolist() for name in ("town", "plan")}
    columns |= {name: new[name].astype(float).tolist() for name in ("age", "rooms")}
    code = """
        import json, sys
        sys.modules["tffeed"] = None
        import tensorflow as tf

        serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
        columns, dtypes = json.loads(sys.argv[2]), {float: "float64", int: "int64", str: "string"}
        answer = serve(**{k: tf.constant(v, dtypes[type(v[0])]) for k, v in columns.items()})
        lists = [answer[key].numpy().tolist() for key in ("scores", "labels")]
        print(json.dumps(lists, default=bytes.decode))
    """
    scores, labels = json.loads(run_python(code, tmp_path, json.dumps(columns)).stdout)
    expected = model.predict(feeder.with_data(new).dataset("predict"), verbose=0)
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert labels == feeder.decode(expected).tolist()


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """A feeder with every kind of step, and an export that returns its features."""
    frame = TABLE[["age", "town", "seen", "rooms"]].assign(far=1e9 + TABLE["age"], log=TABLE["age"])
    rules = {
        "age": Number("minmax", 3),
        "log": Number("log", "mean"),
        "rooms": Category(max_size=3),
    }
    feeder = DataFeeder(frame, prepare=rules).learn()

    def features(x, training):
        return tf.concat([x["numbers"], tf.cast(x["categories"], tf.float32)], 1)

    return feeder, served(feeder, features, tmp_path_factory.mktemp("mirror"))


NUMBERS = st.floats(-1e30, 1e30) | st.floats(1e9, 1e9 + 99) | st.just(np.nan)
INTS = st.integers(NO_INT, -NO_INT - 1) | st.integers(0, 6) | st.just(NO_INT)
WORDS = st.text(max_size=3) | st.sampled_from(["Oslo", "Lima"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(NUMBERS, WORDS, INTS, INTS), min_size=1, max_size=8))
def test_the_graph_prepares_as_the_feeder_does(mirror, rows):
    feeder, serve = mirror
    numbers, words, times, ints = zip(*rows, strict=True)
    raw = dict.fromkeys(["age", "far", "log"], np.array(numbers))
    raw |= {"town": np.array(words, object), "seen": np.array(times), "rooms": np.array(ints)}
    typed = {"seen": raw["seen"].view("M8[ns]"), "rooms": np.ma.masked_equal(ints, NO_INT)}
    x = feeder.with_data(raw | typed).to_numpy().x
    expected = np.c_[x["numbers"], x["categories"]]
    np.testing.assert_allclose(serve(**raw)["scores"], expected, rtol=1e-6, atol=1e-6)


def test_fills_and_input_map_are_served_and_other_gaps_refused(tmp_path):
    frame = pd.DataFrame({"Body Mass (g)": [1, np.nan], "b": [3, 4], "y": [5, 9]})
    options = {"target": "y", "classes": [9, 5], "fill": {"Body Mass (g)": -25.2}}
    feeder = DataFeeder(frame, input_map=lambda x, training: x + 2 + training, **options)
    serve = served(feeder, model := model_for(feeder, 1), tmp_path)
    answer = serve(**{"Body Mass (g)": np.array([1, np.nan]), "b": np.array([3.0, 4])})
    expected = model.predict(feeder.dataset("predict"), verbose=0)
    np.testing.assert_allclose(answer["scores"], expected, atol=1e-6)
    assert answer["labels"].tolist() == feeder.decode(expected).tolist()
    for value, problem in [(np.nan, "a missing value"), (1e300, "float32 cannot hold")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"'b.*{problem}"):
            serve(**{"Body Mass (g)": np.ones(1), "b": np.array([value])})


def test_awkward_names(tmp_path):
    feeder = DataFeeder(pd.DataFrame([[1.0] * 5], columns=["Age", "class", 0, "é", "a/b"]))
    serve = served(feeder, lambda x, training: x, tmp_path)
    names = ["Age", "class_", "arg_0", "u00e9", "a_b"]
    assert (
        serve(**dict(zip(names, np.eye(5), strict=True)))["scores"].tolist() == np.eye(5).tolist()
    )
    with pytest.raises(ValueError, match="Rename"):
        DataFeeder({"a b": [1], "A_b": [2]}).export(lambda x, training: x, tmp_path)


def test_several_labels_a_row(tmp_path):
    feeder = DataFeeder(np.eye(3), [["a"], ["b", "c"], []], multi_label=True)
    answer = served(feeder, lambda x, training: x, tmp_path)(x=np.float32([[0.9, 0.1, 0.6]]))
    assert answer["labels"].tolist() == [[True, False, True]]


def test_an_array_and_a_dict_of_labels(tmp_path):
    x, y = TABLE[["age", "rooms"]].to_numpy(), {"kind": TABLE["label"], "size": TABLE["rooms"] * 9}
    rules = {"size": Number("log")}
    feeder = DataFeeder(x, y, {"kind": 2}, prepare=rules).learn()
    serve = served(feeder, model := model_for(feeder, {"kind": 2, "size": 1}), tmp_path)
    answer, scores = serve(x=x), model.predict(feeder.dataset("predict"), verbose=0)
    assert len(answer) == 4
    for key, labels in feeder.decode(scores).items():
        np.testing.assert_allclose(answer[f"{key}_scores"], scores[key], atol=1e-6)
        np.testing.assert_allclose(answer[f"{key}_labels"], labels, rtol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="infinite"):
        serve(x=np.array([[np.inf, 1]]))


def test_columns_as_they_are_with_a_lookup_in_the_hook(tmp_path):
    lookup = keras.layers.StringLookup(vocabulary=["Oslo", "none"])
    feeder = DataFeeder(
        TABLE[["town", "rooms"]].replace("", None),
        by_column=True,
        fill={"town": "none"},
        dtype={"rooms": "int8"},
        input_map={"town": lambda town: lookup(town)},
    )
    serve = served(feeder, lambda x, training: x["town"], tmp_path)
    towns = np.array(["Oslo", "", "Bonn"], object)
    assert serve(town=towns, rooms=np.arange(3))["scores"].tolist() == [1, 2, 0]
    for rooms, problem in [(NO_INT, "a missing value"), (300, "int8 cannot hold")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"rooms.*{problem}"):
            serve(town=towns[:1], rooms=np.array([rooms]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: DataFeeder(x, prepare="auto"), r"learn\(\)"),
        (lambda x: DataFeeder(x, read=np.sqrt), "read"),
        (lambda x: DataFeeder(x).windows(2), "windows"),
        (lambda x: DataFeeder(x).windows(2).cache(), "windows"),
        (lambda x: DataFeeder([[1], [1, 2]], pad_value=0), "varying length"),
        (lambda x: DataFeeder(x, input_map=numpy_hook(np.sqrt)), "Python"),
        (lambda x: DataFeeder(x, [0, 1, 2, 0], 3), "3 classes"),
    ],
)
def test_what_cannot_be_exported(make, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        make(np.ones((4, 2))).export(lambda x, training: x, tmp_path / "model")
    assert not (tmp_path / "model").exists()
