"""What users resume from and store: the orders, splits and encodings of release 0.1.0.

data/released-0.1.0.json holds what that release gave for each function here. It never changes.
"""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from support import EXACT, ROOT, SOURCES, TABLES, Maker, numbered, order

from tffeed import DataFeeder, StreamingDataFeeder

N = 61
X, IDS = numbered(N)
LABELS, GROUPS = IDS * IDS % 7 % 3, IDS * 5 % 9


def runs(make):
    for policy in ("keep", "discard", "pad", "roll_over"):
        feeder = make(X, batch_size=4, last_batch=policy, shuffle_buffer=22, random_state=7)
        yield policy, order(feeder.batches("train", epochs=3))
        yield f"{policy}, a shard", order(feeder.shard(1, 3).batches("train", start_step=7))
    feeder = make(X, LABELS, n_classes=3)
    yield "defaults", order(feeder.batches("train", epochs=2))
    seeded = feeder.with_options(input_map=lambda x, seed: seed[None] + 0 * tf.cast(x, tf.int32))
    yield "hook seeds", [batch.x[0].tolist() for batch in seeded.batches("train", epochs=2)]


def parts(make):
    feeder = make(X, LABELS, n_classes=3, batch_size=4, shuffle_buffer=22, random_state=7)
    ways = {
        "random": {},
        "seeded": {"random_state": 3},
        "stratified": {"stratify": True},
        "grouped": {"groups": GROUPS},
        "both": {"stratify": True, "groups": GROUPS},
        "ordered": {"ordered": True, "groups": GROUPS},
    }
    for name, way in ways.items():
        split = feeder.split(0.6, 0.3, 0.1, **way)
        yield f"split, {name}", [order(part.batches("train")) for part in split]
        yield f"folds, {name}", [order(val.batches("eval")) for _, val in feeder.kfold(3, **way)]
    windows = feeder.windows(3, horizon=[1, 2], groups=IDS % 2)
    yield "windows", order(windows.batches("train", epochs=2))
    yield "windows, cut", [order(w.batches("train")) for w in windows.split(0.7, 0.3, ordered=True)]


def samplers(make):
    balanced = make(X, LABELS, n_classes=3, batch_size=4, balance=True)
    yield "balance", order(balanced.batches("train", epochs=3))
    ragged = DataFeeder([[1] * (1 + row * 7 % 11) for row in IDS], LABELS, 3, 4, pad_value=0)
    ragged = ragged.cache() if make.source == "cache" else ragged
    for balance in (False, True):
        bucketed = ragged.with_options(bucket=True, balance=balance)
        yield f"bucket, {balance=}", order(bucketed.batches("train", epochs=2))
        yield f"bucket, {balance=}, a shard", order(bucketed.shard(0, 2).batches("train"))


def unknown_lengths(make):
    for name, rows in {"again": lambda: iter(X), "once": iter(X)}.items():
        feeder = StreamingDataFeeder(rows, batch_size=4, shuffle=True, shuffle_buffer=22)
        yield name, order(feeder.batches("train", last_batch="pad"))


def buffers_in_bytes(make):
    make.chunk = 3
    feeder = make({"a": X, "b": IDS}, LABELS, n_classes=3, shuffle_buffer="0.9kB")
    yield "order", order(feeder.batches("train", epochs=2))


FRAME = pd.DataFrame(
    {
        "age": [31.5, None, 58],
        "id": [3, 1, 2],
        "town": ["Oslo", None, "Lima"],
        "seen": pd.to_datetime(["2020-01-01", "2021-06-01", None]),
        "words": [[1, 2], [3], [4, 5, 6]],
        "tags": [[0, 1], [255], [1, 1, 0]],
        "plan": list("aba"),
        "price": [1.5, np.nan, 2.0],
    }
)
ENCODED = {
    "matrix": {"columns": ["age", "id"], "target": "plan", "n_classes": 2, "fill": 40},
    "columns": {
        "by_column": True,
        "target": ["plan", "price", "tags"],
        "classes": {"plan": ["b", "a"], "tags": [0, 1]},
        "ignore_label": {"price": np.nan, "tags": 255},
        "fill": {"age": np.nan, "town": b"?", "seen": pd.Timestamp("2000-01-01")},
        "pad_value": {"words": -1, "tags": 0},
        "dtype": {"id": "int16", "tags": "int32"},
        "one_hot": False,
    },
}


def values_of(feeder):
    return json.loads(json.dumps(feeder.to_numpy()[:3], default=lambda a: repr(a.tolist())))


def digests(job, source, folder):
    results = job(Maker(source, folder))
    return {name: hashlib.sha256(str(rows).encode()).hexdigest()[:12] for name, rows in results}


JOBS = [
    (job, source)
    for job, sources in [
        (runs, SOURCES),
        (buffers_in_bytes, SOURCES),
        (parts, TABLES),
        (samplers, EXACT),
        (unknown_lengths, ["rows"]),
    ]
    for source in sources
]


@pytest.fixture(scope="module")
def released():
    return json.loads((ROOT / "tests" / "data" / "released-0.1.0.json").read_text())


@pytest.mark.parametrize(("job", "source"), JOBS)
def test_seeded_orders_and_splits(job, source, tmp_path, released):
    assert digests(job, source, tmp_path) == released[f"{job.__name__}, {source}"]


@pytest.mark.parametrize("name", ENCODED)
def test_a_version_1_encoding(name, released):
    encoding, values = released[f"encoding, {name}"]
    assert encoding["version"] == 1
    assert values_of(DataFeeder(FRAME, encoding=encoding)) == values
    assert values_of(DataFeeder(FRAME, **ENCODED[name])) == values
    assert (
        DataFeeder(FRAME, encoding=encoding).encoding == DataFeeder(FRAME, **ENCODED[name]).encoding
    )
