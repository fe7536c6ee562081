import gc
import itertools
import sqlite3
import threading
import traceback
from collections import Counter, namedtuple

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from support import (
    assert_dataset_equals_batches,
    assert_same,
    eventually,
    flat,
    numbered,
    order,
    own_threads,
)

from tffeed import DataError, DataFeeder, StreamingDataFeeder

X, Y = numbered(10)
Pair = namedtuple("Pair", "x y")


def pairs():
    return zip(X, Y.tolist(), strict=True)


def frames():
    frame = pd.DataFrame({"a": X[:, 0], "t": Y, "b": X[:, 1]})
    return [frame[:3], frame[3:3], frame[3:][["b", "t", "a"]]]


FORMS = {
    "two iterators": lambda: ((iter(X), iter(Y)), {}),
    "tuples": lambda: ((pairs(),), {}),
    "named tuples": lambda: ((itertools.starmap(Pair, pairs()),), {}),
    "a function": lambda: ((pairs,), {}),
    "an iterable": lambda: ((list(pairs()),), {}),
    "lists": lambda: ((iter(X.tolist()), range(10)), {}),
    "tensors": lambda: ((tf.data.Dataset.from_tensor_slices((X, Y)),), {}),
    "changing dtypes": lambda: ((iter([*X[:5], *X[5:].astype(int)]), Y), {}),
    "chunks": lambda: (
        (iter([(X[:7], Y[:7]), ([], []), (X[7:], list(Y[7:]))]),),
        {"chunked": True},
    ),
    "frames": lambda: ((frames,), {"target": "t"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form(form):
    arguments, options = FORMS[form]()
    feeder = StreamingDataFeeder(*arguments, batch_size=4, **options)
    assert (feeder.input_shape, feeder.n_samples) == ((None, 2), None)
    expected = [(X[at : at + 4], Y[at : at + 4]) for at in (0, 4, 8)]
    assert_same(list(feeder.dataset("train").as_numpy_iterator()), expected)


def test_dicts_and_weights():
    rows = [({"n": 1, "t": "ü", "v": [1, 2]}, 0, 2), ({"v": (3, 4), "t": "b", "n": 1.5}, 1, 0.5)]
    batch = StreamingDataFeeder(rows).to_numpy()
    texts = np.array(["ü".encode(), b"b"], object)
    assert_same(
        batch.x, {"n": np.float32([[1], [1.5]]), "t": texts, "v": np.array([[1, 2], [3, 4]])}
    )
    assert_same(batch.weight, np.float32([2, 0.5]))


@pytest.mark.parametrize("one_shot", [False, True])
def test_ready_made_batches(one_shot):
    items = [(X[a:b], Y[a:b]) for a, b in itertools.pairwise([0, 3, 6, 7, 10])]
    feeder = StreamingDataFeeder(iter(items) if one_shot else items, batch_size=None)
    assert_same(list(feeder.dataset("train").as_numpy_iterator()), items)
    if not one_shot:
        assert order(feeder.with_options(batch_size=5).batches("eval")) == [
            Y[:5].tolist(),
            [*Y[5:]],
        ]
        assert feeder.cache().batch_size == 3


@pytest.mark.parametrize("n", [8, 9])
@pytest.mark.parametrize("policy", ["keep", "discard", "pad"])
def test_last_batch_of_an_unknown_length(n, policy):
    feeder = StreamingDataFeeder(range(n), range(n), batch_size=4, last_batch=policy)
    last = {"keep": [[8]], "discard": [], "pad": [[8, 0, 1, 2]]}[policy] if n == 9 else []
    assert order(feeder.batches("train", epochs=2)) == [[0, 1, 2, 3], [4, 5, 6, 7], *last] * 2
    assert_dataset_equals_batches(feeder, "train", epochs=2)
    with pytest.raises(TypeError, match="n_samples"):
        len(feeder)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (np.ones(2), np.ones(3), r"row 6: shape \(3,\).*pad_value"),
        (np.ones(2), np.ones(1), r"row 6: shape \(1,\)"),
        (np.ones(2), 1.0, r"row 6: shape \(\)"),
        (np.ones((2, 3)), np.ones((3, 2)), r"row 6: shape \(3, 2\)"),
        (np.ones(2), None, "missing value .* row 6"),
        (np.ones(2), np.ma.masked_equal([1.0, 2.0], 2), "missing value .* row 6"),
        (np.ones(2, int), np.array([1, 1.5]), "fraction .* row 6: 1.5.*dtype"),
        (np.ones(2, "u1"), np.array([1, 256]), "uint8 cannot hold .* row 6"),
        (1, 1.7, "fraction .* row 6: 1.7"),
        (1, None, "missing value .* row 6"),
        (1, "2", "other than numbers .* row 6: '2'"),
        (1, [1, 2], r"row 6: shape \(2,\)"),
        (1.0, 2**24 + 1, "would round .* row 6"),
        ("a", 2, "other than text .* row 6: 2"),
        ({"a": 1}, {"b": 1}, r"row 6 lacks x\['a'\] and has x\['b'\]"),
        ({"a": 1}, {"a": 1, "b": 1}, r"row 6 has x\['b'\]"),
        (1, {"a": 1}, "row 6"),
        ((1, 2), (1, 2, 3), "row 6 has sample_weight"),
    ],
)
@pytest.mark.parametrize("batch_size", [2, 4])
def test_every_later_row_is_checked(first, later, message, batch_size):
    batches = StreamingDataFeeder([first] * 6 + [later, first], batch_size=batch_size).batches(
        "eval"
    )
    assert len(next(batches).index) == batch_size
    with pytest.raises(DataError, match=message):
        list(batches)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((iter([]),), {}, "empty"),
        ((range(4), range(5)), {"batch_size": 2}, "x ended after 4 rows, but y goes on"),
        ((list(X), list(X[:9])), {}, "y ended after 9 rows"),
        (([X], [Y[:9]]), {"chunked": True}, "x has 10 rows but y has 9"),
        ((range(5),), {"n_samples": 4}, "n_samples is 4, but the stream has more"),
        ((range(5),), {"n_samples": 6}, "n_samples is 6, but the stream has only 5"),
        (([(1, 2, 3, 4)],), {}, "a list or a dict"),
        ((range(2), ["a", "b"], 2), {}, r"classes=\["),
        (([frames()[0], frames()[0][["a", "b"]]],), {}, r"row 3: x\['t'\] is missing"),
    ],
)
def test_bad_streams(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        list(StreamingDataFeeder(*arguments, **options).batches("eval"))


@pytest.mark.parametrize("policy", ["keep", "discard", "pad", "roll_over"])
@pytest.mark.parametrize("n_samples", [8, 9, 11])
def test_a_wrong_count_shows_without_asking_for_the_end(policy, n_samples):
    feeder = StreamingDataFeeder(pairs, batch_size=4, n_samples=n_samples, last_batch=policy)
    with pytest.raises(DataError, match="n_samples"):
        list(itertools.islice(feeder.batches("train"), len(feeder)))


@pytest.mark.parametrize(
    "call",
    [
        lambda f: f.with_options(last_batch="roll_over"),
        lambda f: f.dataset("train", start_step=1),
        lambda f: f.shard(0, 2),
        lambda f: f.split(0.5, 0.5, ordered=True),
        lambda f: f.kfold(2, stratify=True),
        lambda f: f.subset([0]),
        lambda f: f.windows(2),
        lambda f: f.with_options(class_weight="balanced"),
    ],
)
def test_refusals_name_the_way_out(call):
    for feeder in (StreamingDataFeeder(pairs), StreamingDataFeeder(pairs(), n_samples=10)):
        with pytest.raises(ValueError, match=r"cache\(\)"):
            call(feeder)


def test_shuffling_mixes_within_the_buffer():
    feeder = StreamingDataFeeder(range(100), shuffle=True, shuffle_buffer=25, batch_size=7)
    buffers = np.reshape(flat(feeder.batches("train")), (4, 25))
    assert_same(np.sort(buffers).ravel(), np.arange(100))
    assert (np.sort(buffers) != buffers).any(axis=1).all()


@pytest.mark.parametrize("options", [{}, {"input_map": tf.abs}, {"n_samples": 1000}])
def test_a_one_shot_stream_goes_on_at_the_next_row(options):
    feeder = StreamingDataFeeder(iter(range(1000)), batch_size=10, **options)
    dataset, seen = feeder.dataset("train"), []
    seen += dataset.take(3)
    seen += dataset.map(lambda x: x).take(2)
    for x in dataset:
        seen.append(x)
        break
    seen.append(next(feeder.batches("eval")).x)
    assert dataset.cardinality() == (93 if "n_samples" in options else tf.data.UNKNOWN_CARDINALITY)
    seen += dataset
    assert np.concatenate(seen).ravel().tolist() == list(range(1000))
    with pytest.raises(DataError, match=r"spent.*function.*cache\(\)"):
        list(feeder.batches("train"))


def test_a_shuffled_one_shot_stream_loses_nothing():
    feeder = StreamingDataFeeder(iter(range(100)), batch_size=7, shuffle=True, shuffle_buffer=30)
    first, rest = next(feeder.batches("train")).index.tolist(), flat(feeder.batches("eval"))
    assert rest == sorted(set(range(100)) - set(first))


def test_a_function_that_returns_a_spent_iterator():
    rows = iter(range(4))
    with pytest.raises(DataError, match="spent"):
        list(StreamingDataFeeder(lambda: rows).batches("train", epochs=2))
    with pytest.raises(ValueError, match="only once"):
        StreamingDataFeeder(iter(X)).dataset("train", epochs=2)


def test_a_new_pass_takes_over():
    feeder = StreamingDataFeeder(itertools.count(), batch_size=2)
    old, new = feeder.batches("train"), feeder.batches("train")
    assert order([next(old), next(new)]) == [[0, 1], [2, 3]]
    with pytest.raises(RuntimeError, match="took over"):
        next(old)
    assert order([next(new)]) == [[4, 5]]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_source_may_refill_its_buffers(chunked):
    def rows():
        row = {"array": np.zeros(1), "list": [0], "nested": [[0]]}
        for number in range(50):
            row["array"][0] = row["list"][0] = row["nested"][0][0] = number
            yield row

    for leaf in StreamingDataFeeder(rows, chunked=chunked).to_numpy().x.values():
        assert leaf.ravel().tolist() == list(range(50))


def test_a_pass_opens_and_reads_on_one_thread():
    opened = []

    def query():
        opened.append(threading.current_thread())
        connection = sqlite3.connect(":memory:")
        return connection.execute("values (1, 0), (2, 1), (3, 0)")

    dataset = StreamingDataFeeder(query, batch_size=2).dataset("train", epochs=3)
    assert [y.numpy().tolist() for _, y in dataset] == [[0, 1], [0]] * 3
    assert len(opened) == 4  # Once more, to learn the shapes.


@pytest.mark.parametrize("error", [KeyError, StopIteration, SystemExit])
def test_the_sources_own_error_arrives(error):
    def failing_source():
        yield from range(5)
        raise error("no such thing")

    feeder = StreamingDataFeeder(failing_source, batch_size=2)
    batches = feeder.batches("eval")
    assert order(itertools.islice(batches, 2)) == [[0, 1], [2, 3]]
    with pytest.raises((error, RuntimeError)) as caught:
        next(batches)
    assert "in failing_source" in "".join(traceback.format_exception(caught.value))
    with pytest.raises(tf.errors.UnknownError, match=r"(?s)in failing_source.*no such thing"):
        list(feeder.dataset("eval"))


@pytest.mark.parametrize("one_shot", [False, True])
def test_a_slow_source_delivers_each_batch_when_it_is_full(one_shot):
    allowed, closed, before = threading.Semaphore(3), threading.Event(), own_threads()

    def rows():
        try:
            for number in itertools.count():
                allowed.acquire()
                yield number
        finally:
            closed.set()

    source = rows() if one_shot else rows
    iterator = iter(StreamingDataFeeder(source, batch_size=3).dataset("train"))
    if not one_shot:  # It was opened, and closed again, to learn the shapes.
        closed.clear()
        allowed.release(3)
    for start in (0, 3, 6):
        assert next(iterator).numpy().ravel().tolist() == [start, start + 1, start + 2]
        allowed.release(3)
    del iterator
    allowed.release()
    assert eventually(lambda: own_threads() <= before)
    assert closed.is_set() != one_shot  # Only what the feeder opened is its to close.


def test_read_ahead_is_bounded():
    source = itertools.count()
    feeder = StreamingDataFeeder(lambda: source, batch_size=10)
    batches = feeder.batches("train")
    next(batches)
    assert not eventually(lambda: int(repr(source)[6:-1]) > 100_000, seconds=0.5)


def test_dropping_an_unread_feeder_closes_its_source():
    before = own_threads()
    feeder = StreamingDataFeeder(itertools.count)
    assert feeder.input_shape == (None, 1)
    del feeder
    gc.collect()
    assert eventually(lambda: own_threads() <= before)


def test_frames_and_records_are_copied_too():
    import polars as pl

    def refilled(wrap):
        buffer = np.zeros(1)
        for buffer[0] in range(40):
            yield wrap(buffer)

    for wrap in (
        lambda buffer: pl.DataFrame({"a": buffer}),
        lambda buffer: pd.DataFrame({"a": buffer}, copy=False),
        lambda buffer: pd.DataFrame({"a": [buffer]}),
    ):
        x = StreamingDataFeeder(refilled(wrap), by_column=True).to_numpy().x["a"]
        assert x.ravel().tolist() == list(range(40))
    records = refilled(lambda buffer: buffer.view([("a", float)])[0])
    assert StreamingDataFeeder(records).to_numpy().x["a"].ravel().tolist() == list(range(40))


def test_rows_with_names_are_matched_by_name():
    rows = [pd.Series({"a": 1, "b": 2}), pd.Series({"b": 4, "a": 3})]
    assert StreamingDataFeeder(rows).to_numpy().x.tolist() == [[1, 2], [3, 4]]
    for kind in (pd.Series, Counter):
        with pytest.raises(DataError, match=r"row 1 lacks x\['b'\] and has x\['c'\]"):
            StreamingDataFeeder([kind({"a": 1, "b": 2}), kind({"a": 1, "c": 2})]).to_numpy()


def test_a_source_may_read_another_feeder():
    def rows():
        for batch in DataFeeder(*numbered(200), n_classes=200, balance=True).batches("eval"):
            yield from batch.x

    assert_same(StreamingDataFeeder(rows).to_numpy().x, numbered(200)[0])
