"""`read`, `on_error`, and data sets with `__getitem__`. Workers are in test_workers.py."""

import array
import json
import pickle
import threading
import time
from collections import deque
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import Maker, assert_dataset_equals_batches, assert_same, eventually, flat

import tffeed
from tffeed import DataError, DataFeeder, StreamingDataFeeder, make_feeder

IDS = np.arange(22)


def vector(row):
    return np.array([row, -row], np.float32)


def failing(*bad):
    def read(row):
        if row in bad:
            raise OSError(f"no file {row}")
        return vector(row)

    return read


class Counted:
    def __init__(self, function=vector):
        self.function, self.rows = function, []

    def __call__(self, row):
        self.rows.append(row)
        return self.function(row)


class Items:
    def __init__(self, item, n=22):
        self.item, self.n = item, n

    def __len__(self):
        return self.n

    def __getitem__(self, row):
        assert type(row) is int
        return self.item(row)


@pytest.fixture(params=["arrays", "hdf5", "dask", "rows", "chunks"])
def make(request, tmp_path):
    return Maker(request.param, tmp_path)


@pytest.mark.parametrize("last_batch", ["keep", "discard", "pad", "roll_over"])
def test_reading_gives_the_batches_of_the_rows_it_returns(make, last_batch):
    options = {"n_classes": 3, "batch_size": 4, "last_batch": last_batch, "shuffle_buffer": 8}
    ready = make(np.stack([vector(row) for row in IDS]), IDS % 3, **options)
    read = make(IDS, IDS % 3, read=vector, **options)
    for own, expected in [(read, ready), (read.shard(1, 2), ready.shard(1, 2))]:
        for request in [{"epochs": 2, "start_step": 0}, {"start_step": 1}]:
            got = list(own.batches("train", **request))
            assert_same(got, list(expected.batches("train", **request)))
    assert_same(list(read.batches("predict")), list(ready.batches("predict")))
    assert_same(read.cache().to_numpy(), ready.to_numpy())


def test_each_row_served_is_read_once_and_no_other(make):
    read = Counted()
    feeder = make(IDS, IDS % 3, read=read, batch_size=4, last_batch="pad")
    assert feeder.input_shape == (None, 2)
    assert read.rows == [0, 1, 2, 3]
    for own, request in [(feeder, {}), (feeder.shard(0, 2), {})]:
        read.rows.clear()
        served = set(flat(own.batches("train", **request)))
        assert sorted(read.rows) == sorted(served)
    read.rows.clear()
    rest = flat(feeder.batches("train", start_step=3, last_batch="keep"))
    assert read.rows == rest


def test_untouched_labels_read_nothing():
    read = Counted()
    feeder = DataFeeder(IDS, ["a", "b"] * 11, n_classes=2, read=read, class_weight="balanced")
    train, _ = feeder.split(0.5, 0.5, stratify=True)
    train.with_options(class_weight=None, balance=True).dataset("train")
    assert (list(feeder.classes), read.rows) == (["a", "b"], [0, 1, 2, 3])


def test_values_arrive_as_given():
    given = [Path("a"), "b\udcff", b"c", [1, 2], 2**70, None]
    for cell in given:
        for x in ([cell] * 3, pd.Series([cell] * 3, dtype=object), lambda c=cell: iter([[c]] * 3)):
            seen = Counted(lambda row: 1)
            make_feeder(x, read=seen).to_numpy()
            expected = [cell] if callable(x) else cell
            assert [(type(own), own) for own in seen.rows[-3:]] == [(type(expected), expected)] * 3


def test_times_keep_their_zone():
    times = pd.DataFrame({"at": pd.date_range("2020", periods=2, tz="CET")})
    for x in (times, pa.table(times)):
        assert DataFeeder(x, read=lambda row: row["at"].hour).to_numpy().x.tolist() == [[0], [0]]


def test_a_function_may_reuse_its_result_and_change_its_argument():
    buffer, rows = np.zeros(2), [np.full(2, float(row)) for row in range(9)]

    def read(row):
        row += 1
        buffer[:] = row
        return {"fixed": buffer, "cut": buffer[: 1 + int(row[0]) % 2]}

    for x in (rows, np.stack(rows), Items(rows.__getitem__, 9)):
        feeder = DataFeeder(x, np.arange(9), read=read, pad_value={"cut": 0})
        for _ in range(2):
            got = feeder.to_numpy()[0]
            assert got["fixed"][:, 0].tolist() == got["cut"][:, 0].tolist() == list(range(1, 10))


def test_results_are_padded_and_weighted_and_reach_tensorflow():
    def read(x, y):
        return np.ones(x % 3 + 1, np.float32), ["no", "yes", "no"][: x % 3 + 1]

    feeder = DataFeeder(IDS * 3 // 4, IDS, read=read, pad_value=0, classes=["no", "yes"])
    batch = next(feeder.batches("eval"))
    assert_same(batch.x, batch.weight)
    assert batch.y[3].tolist() == [[1, 0], [0, 1], [1, 0]]
    assert_dataset_equals_batches(feeder, "train")
    assert "x" in str(feeder.stats())
    ready = DataFeeder(IDS, IDS, read=vector)
    for call in (partial(feeder.with_options, bucket=True), partial(ready.windows, 2)):
        with pytest.raises(ValueError, match=r"cache\(\)"):
            call()
    assert len(flat(feeder.cache().with_options(bucket=True).batches("train"))) == 22


FRAME = pd.DataFrame({"id": IDS, "size": IDS / 2, "mask": IDS + 100, "w": 2.0})


@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: dd.from_pandas(f, 3), lambda f: lambda: iter([f[:9], f[9:]])]
)
def test_frames(wrap):
    def first(feeder):
        return next(feeder.batches("eval"))

    make = partial(make_feeder, wrap(FRAME), target="mask", sample_weight="w")
    whole = make(read=lambda row: list(row.values()))
    assert first(whole).x[3].tolist() == [3, 1.5]
    assert (first(whole).y[3], first(whole).weight[3]) == (103, 2)
    other = FRAME.assign(extra=7)[["extra", "size", "id"]]
    assert_same(first(whole.with_data(other)).x, first(whole).x)
    stored = json.loads(json.dumps(whole.encoding))
    again = DataFeeder(other, encoding=stored, read=lambda row: list(row.values()))
    assert_same(first(again).x, first(whole).x)
    with pytest.raises(DataError, match="lacks x\\['size'\\]"):
        whole.with_data(FRAME[["id"]])

    keyed = make(read={"id": vector, "mask": vector})
    assert list(first(keyed).x) == ["id", "size"]
    assert (first(keyed).x["id"][3, 1], first(keyed).y[3, 1]) == (-3, -103)
    assert first(keyed.with_data(other)).y is None
    assert first(make(read={"id": lambda id: id * 10})).x[3].tolist() == [30, 1.5]

    both = make(read=lambda x, y: (x["id"], {"a": y, "b": -(y or 0)}))
    assert_same(first(both.with_data(FRAME)).y, {"a": IDS + 100, "b": -IDS - 100})
    assert first(both.with_data(other)).y is None


def test_target_may_name_a_key_of_the_result():
    feeder = DataFeeder(IDS, read=lambda row: {"v": vector(row), "odd": row % 2}, target="odd")
    assert_same(feeder.to_numpy()[1], IDS % 2)
    assert list(feeder.with_data(IDS[:3]).to_numpy()[0]) == ["v"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"read": 3}, "read must be a function"),
        ({"read": {"z": vector}}, "the key 'z'"),
        ({"read": lambda row: None}, "returned None"),
        ({"read": lambda x, y: x}, "must return both"),
        ({"read": lambda a, b, c: a}, "functools.partial"),
        ({"read": lambda row: {"a": 1} if row < 9 else {"b": 1}}, "Row 9 gives the keys \\['b'\\]"),
        ({"read": lambda row: np.ones(2 + (row == 9))}, "row 9: shape \\(3,\\)"),
        ({"read": vector, "workers": 0}, "workers"),
        ({"read": vector, "workers": "4"}, "workers"),
        ({"read": vector, "on_error": "ignore"}, "'raise', 'skip'"),
        ({"read": failing(*IDS), "on_error": "skip"}, "no file 0"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DataFeeder(IDS, IDS, **options).to_numpy()


def test_rng_is_fixed_by_seed_epoch_and_place(make):
    def draws(mode="train", random_state=0, batch_size=4, **request):
        read = lambda row, training, rng: [rng.integers(10**6), training]  # noqa: E731
        feeder = make(IDS, IDS, read=read, batch_size=batch_size, random_state=random_state)
        with pytest.raises(ValueError, match="freeze"):
            feeder.cache()
        return np.concatenate([batch.x for batch in feeder.batches(mode, **request)]).tolist()

    train, held = draws(epochs=2), draws("eval", epochs=2)
    assert len({draw for draw, _ in train}) == 44
    assert (train[0][1], held[0][1]) == (1, 0)
    assert held[:22] == held[22:] != draws("eval", random_state=1)
    assert draws(start_step=8) == train[30:]
    assert draws(batch_size=7) == train[:22]


def test_shards_draw_differently():
    feeder = DataFeeder(IDS, read=lambda row, rng: rng.integers(10**9), batch_size=4)
    shards = [batch.x for at in range(3) for batch in feeder.shard(at, 3).batches("train")]
    assert len(np.unique(np.concatenate(shards))) == 22


def test_an_error_names_the_row_its_value_and_its_cause(make):
    feeder = make(IDS + 100, IDS, read=failing(101, 109), batch_size=4)
    with pytest.raises(DataError, match=r"Row 1 \(101\).*OSError: no file 101") as caught:
        list(feeder.batches("eval"))
    assert isinstance(caught.value.__cause__, OSError)


@pytest.mark.filterwarnings("ignore:Row")
def test_skipped_rows_give_way_to_filler(make):
    bad = [0, 4, 5, 6, 7, 21]
    feeder = make(IDS, IDS, read=failing(*bad), on_error="skip", batch_size=4, last_batch="pad")
    with pytest.warns(UserWarning, match="Row 0") as warned:
        x, y, weight, index = map(np.concatenate, zip(*(b[:4] for b in feeder.batches("eval"))))  # noqa: B905
    assert (len(warned), sorted(feeder.errors)) == (1, bad)
    assert "no file 5" in feeder.errors[5]
    assert np.flatnonzero(weight == 0).tolist() == bad
    assert x[:, 0].tolist() == y.tolist() == index.tolist()
    good = np.setdiff1d(IDS, bad)

    epoch = list(feeder.batches("train"))
    assert sorted(row for batch in epoch for row in batch.index[batch.weight > 0]) == good.tolist()
    assert_same(list(feeder.batches("train", start_step=2)), epoch[2:])
    assert_dataset_equals_batches(feeder, "train")
    assert_same(feeder.to_numpy()[1], good)
    assert flat((cached := feeder.cache()).batches("eval")) == good.tolist()
    assert cached.errors == feeder.errors
    assert feeder.stats() is not None
    for own, mode in [(feeder, "predict"), (feeder.with_data(IDS), "eval")]:
        with pytest.raises(DataError, match="no file 0"):
            list(own.batches(mode))


@pytest.mark.filterwarnings("ignore:Row")
def test_filler_and_errors_stay_within_a_part():
    feeder = DataFeeder(IDS, IDS, read=failing(2, 10), on_error="skip", batch_size=1)
    part = feeder.subset([10, 11, 12])
    assert flat(part.batches("eval")) == [11, 11, 12]
    feeder.to_numpy()
    assert (list(part.errors), list(feeder.errors)) == ([10], [2, 10])
    with pytest.raises(ValueError, match="holes"):
        feeder.cache().windows(2)
    with pytest.raises(DataError, match="no file 10"):
        list(feeder.subset([10]).batches("train"))


@pytest.mark.filterwarnings("ignore:Row")
def test_a_hundred_failures_in_a_row_raise():
    def feeder(count):
        read = failing(*range(50, 50 + count))
        return DataFeeder(range(300), range(300), read=read, on_error="skip", batch_size=7)

    assert len(flat(feeder(99).batches("eval"))) == 300
    with pytest.raises(DataError, match="100 rows in a row"):
        list(feeder(100).batches("eval"))


@pytest.mark.filterwarnings("ignore:Row")
def test_prepare_learns_from_every_row_that_can_be_read():
    learnt = DataFeeder(IDS, read=failing(9), on_error="skip", prepare="auto").learn()
    rows = np.stack([vector(row) for row in IDS if row != 9])
    np.testing.assert_allclose(learnt.to_numpy().x, (rows - rows.mean(0)) / rows.std(0), atol=1e-5)


def test_a_one_shot_stream_loses_no_row_between_passes():
    read = Counted()
    feeder = StreamingDataFeeder(iter(range(1000)), read=read, batch_size=10)
    first, served = feeder.batches("eval"), []
    while not served or not eventually(lambda: max(read.rows) >= len(served), 0.05):  # noqa: B023
        served += next(first).x[:, 0].tolist()
    assert served + feeder.to_numpy().x[:, 0].tolist() == list(range(1000))


def test_the_users_code_never_runs_on_two_threads():
    inside, overlaps = threading.Lock(), []

    def read(row):
        overlaps.append(not inside.acquire(blocking=False))
        time.sleep(0.001)
        overlaps[-1] or inside.release()
        return row

    feeder = DataFeeder(IDS, IDS, read=read, batch_size=2)
    others = [
        *feeder.split(0.5, 0.5),
        feeder.with_data(IDS, IDS),
        feeder.with_options(one_hot=False),
    ]
    threads = [threading.Thread(target=own.to_numpy) for own in [feeder, *others]]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert len(overlaps) > 88 and not any(overlaps)


def test_read_can_be_set_later_and_follows_a_cache_to_other_data():
    feeder = DataFeeder(IDS, IDS).with_options(read=vector)
    expected = DataFeeder(IDS, IDS, read=vector).to_numpy()
    assert_same(feeder.to_numpy(), expected)
    assert_same(pickle.loads(pickle.dumps(feeder.encoding)), feeder.encoding)
    assert_same(feeder.cache().with_data(IDS, IDS).to_numpy(), expected)
    assert feeder.with_options(read=None).to_numpy()[0].shape == (22, 1)
    with pytest.raises(ValueError, match="before calling cache"):
        feeder.cache().with_options(read=vector)


def test_a_data_set_is_shuffled_exactly():
    x, options = np.stack([vector(row) for row in IDS]), {"n_classes": 3, "batch_size": 4}
    expected = list(DataFeeder(x, IDS % 3, **options).batches("train", epochs=2))
    for feeder in (
        make_feeder(Items(lambda row: (vector(row), row % 3)), **options),
        DataFeeder(Items(vector), IDS % 3, **options),
        DataFeeder(Items(lambda row: (row, row % 3)), read=vector, **options),
    ):
        assert_same(list(feeder.batches("train", epochs=2)), expected)
        assert [len(part) for part in feeder.split(0.5, 0.5, stratify=True)] == [3, 3]


def test_items_are_what_a_streams_rows_may_be():
    def item(row):
        return {
            "id": row,
            "text": f"t{row}",
            "list": [1] * row,
            "class": "ab"[row % 2],
            "w": row / 2,
        }

    options = {"target": "class", "classes": ["a", "b"], "sample_weight": "w", "pad_value": 0}
    stream = StreamingDataFeeder(lambda: map(item, range(22)), **options)
    assert_same(DataFeeder(Items(item), **options).to_numpy(), stream.to_numpy())
    weighted = DataFeeder(Items(lambda row: (row, row, 0.5)))
    assert weighted.to_numpy()[2].tolist() == [0.5] * 22


def test_a_py_dataset_stays_a_stream():
    import keras

    class Batches(keras.utils.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, step):
            return np.ones((3, 2)), np.ones(3)

    assert isinstance(make_feeder(Batches(), batch_size=None), StreamingDataFeeder)


def test_torch_data_sets():
    torch = pytest.importorskip("torch")
    data = torch.utils.data.TensorDataset(torch.arange(44.0).reshape(22, 2), torch.arange(22))
    assert_same(DataFeeder(data).to_numpy()[:2], tuple(own.numpy() for own in data.tensors))
    x, y, *_ = DataFeeder(torch.utils.data.Subset(data, range(2, 22))).to_numpy()
    assert_same((x, y), (np.arange(4, 44, dtype=np.float32).reshape(20, 2), IDS[2:]))
    weighted = torch.utils.data.TensorDataset(*data.tensors, torch.ones(22))
    with pytest.raises(ValueError, match="third tensor is its weights"):
        DataFeeder(weighted, sample_weight=np.arange(22.0))


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("kind", ["array", "deque", "memoryview", "nested"])
def test_read_gets_a_streams_containers_as_they_were(kind, chunked):
    inner = {"array": array.array("q", [0]), "memoryview": memoryview(bytearray(1))}
    inner = inner.get(kind, deque([0]))
    row = [{"in": inner}] if kind == "nested" else inner

    def rows():
        for inner[0] in range(40):
            yield [row] if chunked else row

    def read(row):
        return row[0]["in"][0] if kind == "nested" else row[0]

    x = tffeed.StreamingDataFeeder(rows, read=read, chunked=chunked).to_numpy().x
    assert x.ravel().tolist() == list(range(40))


def test_hugging_face_datasets():
    datasets, image = pytest.importorskip("datasets"), pytest.importorskip("PIL.Image")
    names = datasets.ClassLabel(names=["pos", "neg"])
    columns = {"id": IDS, "text": [f"t{row}" for row in IDS], "label": IDS % 2}
    data = datasets.Dataset.from_dict(columns).cast_column("label", names).shuffle(0)
    pictures = [image.new("L", (3, 2), row) for row in data["id"]]
    with_pictures = datasets.concatenate_datasets(
        [data.flatten_indices(), datasets.Dataset.from_dict({"image": pictures})], axis=1
    )
    doubled = data.with_transform(lambda rows: rows | {"twice": [2 * id for id in rows["id"]]})
    for own in (data, data.with_format("numpy"), with_pictures, doubled):
        feeder = tffeed.make_feeder(own, target="label", one_hot=False)
        x, y, *_ = feeder.to_numpy()
        assert list(feeder.classes) == ["pos", "neg"]
        assert x["id"].ravel().tolist() == list(data["id"])
        assert_same(y, x["id"].ravel() % 2)
        assert_same(feeder.with_data(own).to_numpy()[1], y)
    assert_same(x["twice"], 2 * x["id"])
    x = DataFeeder(with_pictures, target="label", read={"image": lambda im: im.resize((1, 1))})
    assert x.to_numpy()[0]["image"].ravel().tolist() == list(data["id"])
