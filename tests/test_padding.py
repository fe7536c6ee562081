"""Rows of varying length."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from support import assert_dataset_equals_batches, assert_same, flat

from tffeed import DataError, DataFeeder, Pad, StreamingDataFeeder, make_feeder, numpy_hook, per_row

ROWS = [[1, 2], [3, 4], [5], [6, 7, 8], [], [], [9]]
PADDED = [[[1, 2], [3, 4]], [[5, -1, -1], [6, 7, 8]], [[], []], [[9]]]
ARROW = pd.Series(ROWS, dtype=pd.ArrowDtype(pa.list_(pa.int64())))
FORMS = {
    "lists": lambda: ROWS,
    "arrays": lambda: [np.array(row) for row in ROWS],
    "object array": lambda: np.array(ROWS, object),
    "series": lambda: pd.Series(ROWS),
    "arrow": lambda: pa.array(ROWS),
    "ragged tensor": lambda: tf.ragged.constant(ROWS),
    "dask": lambda: dd.from_pandas(ARROW, npartitions=4),
    "stream": lambda: lambda: map(np.array, ROWS),
    "one-shot": lambda: iter(ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_batch_is_padded_to_its_longest_row(form):
    def feeder(**options):
        return make_feeder(FORMS[form](), batch_size=2, **options)

    expected = [np.array(batch, np.int64) for batch in PADDED]
    assert_same([batch.x for batch in feeder(pad_value=-1).batches("eval")], expected)
    for each in (feeder(pad_value=-1), feeder(pad_value=-1).cache()):
        assert each.input_shape == (None, None)
        assert_same(list(each.dataset("eval").as_numpy_iterator()), expected)
    with pytest.raises(DataError, match=r"row 2: shape \(1,\).*pad_value"):
        list(feeder().batches("eval"))


def test_padded_labels_get_weight_zero():
    options = {"n_classes": 2, "class_weight": {"b": 3}, "shuffle": False, "last_batch": "pad"}
    words, tags = [["ü"], ["x", "y"]], [["b"], ["a", "b"]]
    feeder = DataFeeder(
        words, tags, pad_value="<pad>", sample_weight=[2, 1], batch_size=3, **options
    )
    [batch] = feeder.batches("train")
    assert batch.x[:2].tolist() == [["ü".encode(), b"<pad>"], [b"x", b"y"]]
    assert_same(batch.y[:2], np.float32([[[0, 1], [0, 0]], [[1, 0], [0, 1]]]))
    assert_same(batch.weight, np.float32([[6, 0], [1, 3], [0, 0]]))
    assert_dataset_equals_batches(feeder, "train")
    assert feeder.with_options(sample_weight=np.ones((2, 1))).to_numpy().weight.sum() == 3
    by_position = feeder.with_options(sample_weight=[[5], [6, 7]], one_hot=False).to_numpy()
    assert_same(by_position[1:3], (np.array([[1, 0], [0, 1]]), np.float32([[5, 0], [6, 7]])))
    with pytest.raises(DataError, match="another length than y in 2 rows, first in row 0"):
        feeder.with_options(sample_weight=[[5, 5], [6]]).to_numpy()


def test_which_leaves_vary():
    x = {"frames": [np.ones((1, 3)), np.ones((2, 3))], "fixed": [[1, 2], [3, 4]], "n": [1, 2]}
    shapes = {"frames": (None, None, 3), "fixed": (None, 2), "n": (None, 1)}
    assert DataFeeder(x, pad_value=0).input_shape == shapes
    assert StreamingDataFeeder(x, pad_value={"frames": 0}).input_shape == shapes
    with pytest.raises(DataError, match=r"x\['frames'\] has another shape"):
        DataFeeder(x, pad_value={"fixed": 0})
    with pytest.raises(DataError, match="another shape .* row 1"):
        DataFeeder([np.ones((1, 3)), np.ones((2, 4))], pad_value=0)
    with pytest.raises(ValueError, match="pad_value=-1 does not fit"):
        DataFeeder([np.uint8([1]), np.uint8([1, 2])], pad_value=-1)


def test_ready_made_batches_of_differing_widths():
    items = [np.ones((2, 3), int), np.ones((2, 5), int)]
    feeder = StreamingDataFeeder(items, batch_size=None, pad_value=0)
    assert_same(list(feeder.dataset("eval").as_numpy_iterator()), items)


@pytest.mark.parametrize("n", [3200, 3231, 40_000])
def test_buckets(n):
    lengths = np.random.default_rng(0).lognormal(3, 0.8, n).astype(int) + 1
    feeder = DataFeeder([np.ones(length, "i1") for length in lengths], pad_value=0, bucket=True)
    first, second = list(feeder.batches("train")), list(feeder.batches("train"))
    assert sorted(flat(first)) == list(range(n))
    assert flat(first) != flat(second)
    assert 1 - lengths.sum() / sum(batch.x.size for batch in first) < 0.25
    exact = feeder.with_options(pad_value=Pad(length="longest")).batches("train")
    assert 1 - lengths.sum() / sum(batch.x.size for batch in exact) < 0.15
    assert abs(np.corrcoef([b.x.shape[1] for b in first], range(len(first)))[0, 1]) < 0.3
    assert flat(feeder.batches("train", start_step=7)) == flat(first[7:])
    assert flat(feeder.batches("eval")) == list(range(n))
    shards = [list(feeder.with_options(batch_size=16).shard(i, 2).batches("train")) for i in (0, 1)]
    assert flat([shards[0][3], shards[1][3]]) == flat(first[3:4])


def test_bucket_refusals():
    with pytest.raises(ValueError, match="pad_value"):
        DataFeeder(np.ones((3, 2)), bucket=True)
    with pytest.raises(ValueError, match="roll_over"):
        DataFeeder(ROWS, pad_value=0, bucket=True).dataset("train", last_batch="roll_over")


def centre(row):
    return row - tf.reduce_mean(row)


@pytest.mark.parametrize(
    "options",
    [
        {"input_map": per_row(centre)},
        {"input_map": per_row(numpy_hook(lambda row: row - row.mean()))},
        {"input_map": lambda x: per_row(centre)(x + 1)},
        {"input_map": lambda x: x + 1, "augment": per_row(centre)},
    ],
)
def test_a_rows_function_sees_no_padding(options):
    rows = [[1.0, 3.0], [2.0, 2.0, 2.0, 2.0]]
    for data in (rows, iter(rows)):
        [batch] = make_feeder(data, pad_value=9, shuffle=False, **options).batches("train")
        assert batch.x.tolist() == [[-1, 1, 9, 9], [0, 0, 0, 0]]


def test_rows_that_change_their_length():
    rows = [[1, 2], [3, 4, 5], []]
    feeder = DataFeeder(rows, rows, pad_value=-1, sample_weight=[2, 3, 4], shuffle=False)
    shift = per_row(lambda row: row[1:])
    batch = feeder.with_options(input_map=shift, output_map=shift).to_numpy()
    assert batch.x.tolist() == batch.y.tolist() == [[2, -1], [4, 5], [-1, -1]]
    assert batch.weight.tolist() == [[2, 0], [3, 3], [0, 0]]
    summed = feeder.with_options(output_map=per_row(tf.reduce_sum)).to_numpy()
    assert (summed.y.tolist(), summed.weight.tolist()) == ([3, 12, 0], [2, 3, 0])
    renamed = per_row(lambda x: {"z": x["a"], "b": x["b"]})
    x = (
        DataFeeder({"a": rows, "b": rows}, pad_value={"a": 7, "b": 8}, input_map=renamed)
        .to_numpy()
        .x
    )
    assert (x["z"][0, 2], x["b"][0, 2]) == (7, 8)
    reverse = per_row(lambda x, y, weight: (x[::-1], y[::-1], weight[::-1]))
    [batch] = feeder.with_options(augment=reverse, ignore_label=3).batches("train")
    assert batch.x.tolist() == [[2, 1, -1], [5, 4, 3], [-1, -1, -1]]
    assert batch.weight.tolist() == [[2, 2, 0], [3, 3, 0], [0, 0, 0]]
    words = DataFeeder([["a"], ["b", "c"]], pad_value="-", input_map=per_row(tf.strings.upper))
    assert words.to_numpy().x.tolist() == [[b"A", b"-"], [b"B", b"C"]]
    with pytest.raises(ValueError, match="cannot tell these rows from their padding"):
        feeder.with_options(input_map=lambda x: x[:, ::-1], augment=shift).dataset("train")
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows of differing shapes"):
        DataFeeder(["a b", "c"], input_map=per_row(tf.strings.split)).to_numpy()


@pytest.mark.parametrize("form", [list, iter])
def test_padded_one_hot_labels_are_made_a_few_batches_at_a_time(form):
    rows = [np.zeros(200 + n % 100, int) for n in range(400)]
    feeder = make_feeder(form(rows), form(rows), n_classes=1000, batch_size=4, pad_value=0)
    tracemalloc.start()
    try:
        assert sum(len(batch.y) for batch in feeder.batches("train")) == 400
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_per_row_pads_labels_as_the_feeder_does():
    for rows, options, pad in [
        ([[1], [0, 1]], {"pad_value": {"x": 0, "y": -100}, "n_classes": 2, "one_hot": False}, -100),
        ([[1.0], [0.0, 1.0]], {"pad_value": {"x": 0, "y": np.nan}, "ignore_label": np.nan}, 0),
    ]:
        for hook in (None, per_row(tf.identity)):
            y = DataFeeder(rows, rows, output_map=hook, **options).to_numpy().y
            assert y.tolist() == [[1, pad], [0, 1]]
