"""When a stream's source is open, what it shares with others, and what it has lost."""

import io
import multiprocessing
import queue
import random
import resource
import time
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tffeed import DataError, StreamingDataFeeder


def values(feeder):
    return feeder.to_numpy().x.ravel().tolist()


def test_two_functions_may_share_a_file():
    file = io.StringIO("".join(f"{row:04}\n" for row in range(400)))

    def part(start):
        def rows():
            file.seek(5 * start)
            for _ in range(200):
                time.sleep(0.0002)
                yield int(file.readline())

        return StreamingDataFeeder(rows)

    train, val = part(0), part(200)
    datasets = train.dataset("train"), val.dataset("eval")
    assert np.concatenate([*datasets[0], *datasets[1]]).ravel().tolist() == list(range(400))
    next(val.batches("eval"))
    assert values(train) == list(range(200))


def test_a_source_is_open_only_during_a_pass():
    data, is_open = list(range(100)), []

    def rows():
        is_open.append(True)
        try:
            yield from list(data)
        finally:
            is_open.pop()

    feeder = StreamingDataFeeder(rows)
    assert feeder.input_shape == (None, 1) and not is_open
    data.reverse()
    assert values(feeder) == data and not is_open


@pytest.mark.parametrize("kind", ["same", "wrapped", "helper", "queue", "pop", "file"])
def test_a_function_that_cannot_start_again_loses_no_row(kind):
    rows, waiting = (row for row in range(100)), queue.Queue()
    file = io.StringIO("\n".join(map(str, range(100))))
    for row in [*range(100), None]:
        waiting.put(row)
    stack = list(range(100))[::-1]

    def helper():
        return map(int, rows)

    sources = {
        "helper": lambda: helper(),
        "pop": lambda: (stack.pop() for _ in range(len(stack))),
        "same": lambda: rows,
        "wrapped": lambda: (row for row in rows),
        "queue": lambda: iter(waiting.get, None),
        "file": lambda: map(int, file),
    }
    feeder = StreamingDataFeeder(sources[kind])
    assert feeder.input_shape == (None, 1)
    assert values(feeder) == list(range(100))


class Client:
    __slots__ = ("_pages", "spare")

    def __init__(self, rows):
        self._pages = {"open": [rows]}

    @property
    def current(self):
        return self._pages["open"][0]

    def fetch(self):
        while (row := next(self.current, None)) is not None:
            yield row


@pytest.mark.parametrize("kind", ["attribute", "method", "class", "popped", "bound", "library"])
def test_an_iterator_inside_an_object_loses_no_row(kind):
    rows, stack = iter(range(100)), list(range(100))[::-1]
    app = SimpleNamespace(feed=SimpleNamespace(rows=rows, stack=stack), client=Client(rows))
    shared, take = type("Shared", (), {"rows": rows}), rows.__next__
    wrapper = pytest.importorskip("tqdm").tqdm(rows, disable=True) if kind == "library" else None
    sources = {
        "attribute": lambda: app.feed.rows,
        "method": lambda: app.client.fetch(),
        "class": lambda: map(int, shared.rows),
        "popped": lambda: (app.feed.stack.pop() for _ in range(len(app.feed.stack))),
        "bound": lambda: iter(take, None),
        "library": lambda: wrapper,
    }
    feeder = StreamingDataFeeder(sources[kind])
    assert feeder.input_shape == (None, 1)
    assert values(feeder) == list(range(100))


def test_an_iterator_that_a_function_never_names_does_not_keep_it_open():
    app = SimpleNamespace(data=list(range(100)), other=iter(range(5)))
    feeder = StreamingDataFeeder(lambda: list(app.data))
    assert feeder.input_shape == (None, 1)
    app.data.reverse()
    assert values(feeder) == app.data


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["function", "iterator", "wrapped"])
def test_a_forked_child_reads_the_stream(kind):
    rows = iter(range(100))
    sources = {"function": lambda: range(100), "iterator": rows, "wrapped": lambda: map(int, rows)}
    feeder = StreamingDataFeeder(sources[kind])
    assert feeder.input_shape == (None, 1)

    def read():
        assert values(feeder) == list(range(100))

    child = multiprocessing.get_context("fork").Process(target=read, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0


def test_one_source_as_both_x_and_y():
    def shuffled():
        return random.sample(range(50), 50)

    for source in (iter(range(50)), shuffled):
        batch = StreamingDataFeeder(source, source).to_numpy()
        assert batch.x.ravel().tolist() == batch.y.tolist()
        assert sorted(batch.y) == list(range(50))
    pairs = zip(range(50), range(50), strict=True)
    with pytest.raises(DataError, match="draw from one iterator"):
        StreamingDataFeeder((x for x, _ in pairs), map(max, pairs)).to_numpy()


def test_labels_beside_an_iterator_keep_their_place():
    feeder = StreamingDataFeeder(iter(range(50_000)), range(50_000), batch_size=1000)
    next(feeder.batches("eval"))
    time.sleep(0.1)  # Lets the reader's thread end.
    batch = feeder.to_numpy()
    assert batch.x.ravel().tolist() == batch.y.tolist() == list(range(1000, 50_000))


def test_the_rest_of_a_stream_is_not_cached_as_the_whole(tmp_path):
    feeder = StreamingDataFeeder(iter(np.ones((5000, 100), np.float32)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            feeder.cache(tmp_path / "full")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for call in (feeder.cache, feeder.to_numpy):
        with pytest.raises(DataError, match=r"lost [\d,]+ rows.*too large"):
            call()


def test_a_failed_to_numpy_is_not_followed_by_the_rest():
    feeder = StreamingDataFeeder(iter(range(100)), input_map=lambda x: tf.gather([1.0] * 50, x))
    with pytest.raises(tf.errors.InvalidArgumentError):
        feeder.to_numpy()
    with pytest.raises(DataError, match=r"lost \d+ rows"):
        feeder.cache()


def test_a_cache_that_is_refused_costs_no_row(tmp_path):
    feeder = StreamingDataFeeder(iter(range(100)))
    (tmp_path / "other").touch()
    with pytest.raises(FileExistsError):
        feeder.cache(tmp_path)
    assert feeder.cache().n_samples == 100


def test_shards_and_resume_need_the_same_rows_each_time():
    feeder = StreamingDataFeeder(lambda: random.sample(range(100), 100), n_samples=100)
    assert sorted(values(feeder)) == list(range(100))
    for batches in (feeder.shard(0, 2).batches("train"), feeder.batches("train", start_step=1)):
        with pytest.raises(DataError, match="other rows this time"):
            next(batches)


@pytest.mark.parametrize("role", ["train", "eval"])
def test_a_fit_does_not_cut_a_stream_that_grows(role):
    rows = [(np.ones(2), 1.0)] * 8
    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    dataset = StreamingDataFeeder(rows, batch_size=4).dataset(role)
    data = {"x": dataset, "shuffle": False}
    if role == "eval":
        data = {"x": np.ones((4, 2)), "y": np.ones(4), "validation_data": dataset}
    for _ in range(2):  # Between fits, and in other loops, it may grow.
        model.fit(**data, epochs=2, verbose=0)
        rows *= 2
        assert sum(len(y) for _, y in dataset) == len(rows)
    grow = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: rows.append(rows[0]))
    with pytest.raises(tf.errors.OpError, match="grown past the 8 batches"):
        model.fit(**data, epochs=2, verbose=0, callbacks=[grow])
