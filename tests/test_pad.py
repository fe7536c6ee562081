"""`Pad`: static, rounded and left padding, and truncation."""

import json

import dask.dataframe as dd
import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from support import assert_dataset_equals_batches, assert_same

from tffeed import DataError, DataFeeder, Pad, StreamingDataFeeder, numpy_hook, per_row

TOKENS, TAGS = [[5, 3], [8], [2, 9, 4, 7]], [[0, 1], [1], [1, 0, 0, 1]]
WEIGHTS = [[2, 3], [4], [5, 6, 7, 8]]
ROWS = [list(range(1, n + 1)) for n in (1, 8, 9, 13, 17, 25, 27)]


def widths(feeder):
    return [batch.x.shape[1] for batch in feeder.batches("eval")]


@pytest.mark.parametrize(
    ("pad", "x", "weight"),
    [
        (Pad(), "5300 8000 2947", "2300 4000 5678"),
        (Pad(1, side="left"), "1153 1118 2947", "0023 0004 5678"),
        (Pad(length=5), "53000 80000 29470", "23000 40000 56780"),
        (Pad(length=3, truncate=True), "530 800 294", "230 400 567"),
        (Pad(length=3, truncate=True, side="left"), "053 008 947", "023 004 678"),
    ],
)
def test_labels_and_weights_stay_with_their_steps(pad, x, weight):
    x, weight = ([list(map(int, row)) for row in own.split()] for own in (x, weight))
    options = {"n_classes": 2, "one_hot": False, "pad_value": pad}
    feeder = DataFeeder(TOKENS, TAGS, sample_weight=WEIGHTS, **options)
    batch = feeder.to_numpy()
    assert (batch.x.tolist(), batch.weight.tolist()) == (x, weight)
    tags = {2: 0, 3: 1, 4: 1, 5: 1, 6: 0, 7: 0, 8: 1, 0: 0}
    assert batch.y.tolist() == [[tags[w] for w in row] for row in weight]
    encoding = json.loads(json.dumps(feeder.encoding))
    for other in (
        feeder.cache(),
        DataFeeder(TOKENS, TAGS, sample_weight=WEIGHTS, encoding=encoding),
        StreamingDataFeeder(list(zip(TOKENS, TAGS, WEIGHTS, strict=True)), **options),
    ):
        assert_same(other.to_numpy(), batch)
    assert feeder.stats().y.count == np.count_nonzero(weight)
    assert_dataset_equals_batches(feeder.with_options(batch_size=2), "train", last_batch="pad")


def test_a_length_makes_the_axis_static():
    feeder = DataFeeder(TOKENS, TAGS, 2, 2, pad_value=Pad(length=6))
    assert (feeder.input_shape, feeder.output_shape) == ((None, 6), (None, 6, 2))
    assert [own.shape[1] for own in feeder.dataset("train").element_spec] == [6, 6, 6]
    assert widths(feeder) == [6, 6]
    assert "(None, 6)" in repr(feeder)


def test_a_longer_row_is_an_error():
    with pytest.raises(DataError, match="(?s)length above 3.*row 2.*truncate=True"):
        DataFeeder(TOKENS, pad_value=Pad(length=3))
    with pytest.raises(DataError, match="length above 4"):
        DataFeeder(TOKENS, pad_value=Pad(length=4)).with_data(ROWS)


def test_by_key_and_text():
    words = {"source": [["a", "b", "c"], ["d"]], "shifted": np.ones((2, 3), int)}
    pads = {"source": Pad("-", 2, True, "left"), "shifted": Pad(9, 4)}
    x = DataFeeder(words, pad_value=pads).to_numpy().x
    assert x["source"].tolist() == [[b"b", b"c"], [b"-", b"d"]]
    assert x["shifted"].tolist() == [[1, 1, 1, 9]] * 2


def test_rounding_stops_at_the_longest_row():
    feeder, rounded = DataFeeder(ROWS, batch_size=1, pad_value=0), [8, 8, 12, 16, 24, 27, 27]
    assert widths(feeder) == list(map(len, ROWS))
    assert widths(feeder.with_options(bucket=True)) == rounded
    assert widths(feeder.cache().with_options(bucket=True)) == rounded
    assert widths(feeder.with_options(bucket=True, pad_value=Pad(0, "longest"))) == widths(feeder)
    feeder = feeder.with_options(pad_value=Pad(length="rounded"))
    lists = pd.Series(ROWS, dtype=pd.ArrowDtype(pa.list_(pa.int64())))
    assert widths(feeder) == widths(feeder.with_data(dd.from_pandas(lists, 2))) == rounded
    assert widths(feeder.with_data(lambda: iter(ROWS))) == [*rounded[:5], 32, 32]


@pytest.mark.parametrize(
    ("pad", "expected"),
    [
        (Pad(side="left"), "00153 00018 12947"),
        (Pad(length=6), "153000 180000 129470"),
        (Pad(length=4, truncate=True, side="left"), "0153 0018 2947"),
        (Pad(length="rounded"), "15300000 18000000 12947000"),
    ],
)
def test_per_row_keeps_the_layout(pad, expected):
    def begun(row):
        return tf.concat([tf.ones(1, row.dtype), row], 0)

    hooks = {"input_map": per_row(begun), "output_map": per_row(begun)}
    feeder = DataFeeder(TOKENS, TOKENS, pad_value=pad, **hooks)
    batch = feeder.to_numpy()
    assert " ".join("".join(map(str, row)) for row in batch.x) == expected
    assert (batch.y == batch.x).all() and (batch.weight == (batch.x > 0)).all()
    assert feeder.input_shape == (None, pad.static_length)


def test_hooks_on_a_static_length():
    feeder = DataFeeder(TOKENS, pad_value=Pad(length=4, side="left"))
    summed = feeder.with_options(input_map=numpy_hook(lambda x: x @ np.ones((4, 1))))
    assert summed.to_numpy().x.tolist() == [[8], [8], [22]]
    first = feeder.with_options(input_map=lambda x: per_row(lambda row: row[0])(x + 1))
    assert first.to_numpy().x.tolist() == [6, 9, 3]
    with pytest.raises(Exception, match="longer than the length"):
        feeder.with_options(input_map=per_row(lambda row: tf.tile(row, [2]))).to_numpy()


def test_a_dense_layer_fits_on_a_static_length():
    feeder = DataFeeder(TOKENS, [0.0, 1, 0], batch_size=2, pad_value=Pad(length=5), dtype="float32")
    model = keras.Sequential([feeder.keras_inputs(), keras.layers.Dense(1)])
    assert model.predict(feeder.dataset("predict"), verbose=0).shape == (3, 1)


def test_refusals():
    for call, message in [
        (lambda: Pad(truncate=True), "needs a length"),
        (lambda: Pad(length="max"), "'longest', 'rounded'"),
        (lambda: Pad(length=0), "at least 1"),
        (lambda: Pad(side="pre"), "'right', 'left'"),
        (lambda: DataFeeder(np.ones((2, 3)), pad_value=Pad(length=2)), "no rows vary"),
        (lambda: DataFeeder(TOKENS, TAGS, pad_value={"x": Pad(side="left"), "y": 0}), "line up"),
        (lambda: DataFeeder(TOKENS, pad_value=Pad(length=10**12)), "batch_size"),
    ]:
        with pytest.raises((ValueError, MemoryError), match=message):
            call()
