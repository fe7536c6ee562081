"""Splitting a stream by a hash."""

import io

import numpy as np
import pandas as pd
import pytest
from support import assert_dataset_equals_batches, flat

from tffeed import DataError, StreamingDataFeeder

N = 600
TABLE = pd.DataFrame(
    {
        "id": np.arange(N),
        "count": pd.array([None if row % 97 == 0 else row % 5 for row in range(N)], "Int64"),
        "note": [None if row % 50 else "rare" for row in range(N)],
        "user": [f"user {row % 60}" for row in range(N)],
    }
)
OPTIONS = {"target": "id", "columns": ["count"], "fill": 0}


def chunks(table=TABLE, size=64, **options):
    text = table.to_csv(index=False)
    return StreamingDataFeeder(
        lambda: pd.read_csv(io.StringIO(text), chunksize=size), **OPTIONS | options
    )


def ids(feeder):
    return sorted(feeder.to_numpy().y.ravel().tolist())


def test_parts_hold_however_the_source_orders_and_chunks_its_rows():
    parts = list(map(ids, chunks().split(0.6, 0.3, 0.1)))
    assert sorted(np.hstack(parts)) == list(range(N))
    np.testing.assert_allclose([len(part) / N for part in parts], [0.6, 0.3, 0.1], atol=0.05)
    records = TABLE[::-1].astype(object).where(TABLE.notna(), None).to_dict("records")
    for other in (
        chunks(TABLE.sample(frac=1).iloc[:, ::-1], 37),
        chunks(columns=["id"], batch_size=None),
        StreamingDataFeeder(records, **OPTIONS),
    ):
        assert list(map(ids, other.split(0.6, 0.3, 0.1))) == parts
    assert ids(chunks().split(0.6, 0.4, random_state=1)[0]) != parts[0]


def test_the_hash_never_changes():
    rows = [(np.float32([row / 3, 1]), f"row {row}", [row] * (row % 3)) for row in range(20)]
    stream = StreamingDataFeeder([dict(zip("abc", r, strict=True)) for r in rows], pad_value=0)
    first = flat(stream.split(0.5, 0.5)[0].batches("eval"))
    assert first == [2, 3, 4, 6, 9, 10, 12, 14, 15, 17, 19]


def test_arrays_hash_alike_as_rows_and_chunks():
    x = np.random.default_rng(0).integers(0, 2, (200, 4, 4), np.uint8)
    rows = StreamingDataFeeder(lambda: iter(x)).split(0.5, 0.5)[0]
    whole = StreamingDataFeeder([x.astype(float)], chunked=True).split(0.5, 0.5)[0]
    assert flat(rows.batches("eval")) == flat(whole.batches("eval"))
    assert 80 < len(flat(rows.batches("eval"))) < 120


def test_groups_parts_of_parts_and_folds():
    train, val = chunks().split(0.7, 0.3, groups="user")
    users = [set(TABLE["user"][ids(part)]) for part in (train, val)]
    assert len(users[0]) + len(users[1]) == 60
    halves = list(map(ids, val.split(0.5, 0.5)))
    assert sorted(np.hstack(halves)) == ids(val) and min(map(len, halves)) > len(ids(val)) / 3
    folds = [tuple(map(ids, pair)) for pair in chunks().kfold(3)]
    assert all(sorted(a + b) == list(range(N)) for a, b in folds)
    assert sorted(np.hstack([b for _, b in folds])) == list(range(N))


def test_a_part_is_a_stream_like_any_other():
    train, _ = chunks(n_samples=N, shuffle=True).split(0.5, 0.5)
    own = ids(train)
    assert train.n_samples is None
    assert train.stats().y.count == len(own)
    assert train.cache().index.tolist() == flat(train.batches("eval")) == own
    assert ids(train.with_options(chunked=True)) == own
    assert len(ids(train.with_data(TABLE))) == N
    assert_dataset_equals_batches(train, "train", last_batch="pad")
    guesses = np.arange(len(own)) + 0.5
    assert train.plot_samples(2, predictions=guesses).axes[1].get_title("left").endswith("1.5")
    counted = train.with_options(n_samples=len(own))
    epoch = flat(counted.batches("train"))
    assert flat(counted.batches("train", start_step=3)) == epoch[96:]
    assert sorted(np.hstack([ids(counted.shard(at, 2)) for at in (0, 1)])) == own
    with pytest.raises(ValueError, match="not known without reading"):
        _ = counted.index
    with pytest.raises(ValueError, match="holes"):
        train.cache().windows(2)


def test_refusals():
    stream = chunks()
    for call, message in [
        (lambda: StreamingDataFeeder(iter([1, 2])).split(0.5, 0.5), "one-shot"),
        (lambda: stream.split(0.5, 0.5, stratify=True), r"cache\(\)"),
        (lambda: stream.split(0.5, 0.5, ordered=True), r"cache\(\)"),
        (lambda: stream.split(0.5, 0.5, groups=np.arange(N)), "name of a column"),
        (lambda: stream.split(0.5, 0.5, groups="users"), "Did you mean 'user'"),
        (lambda: stream.split(0.5, 0.4), "add up to 1"),
        (lambda: ids(stream.split(0.5, 0.5, groups="note")[0]), "missing value in row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(DataError, match="None of the stream's 600 rows"):
        ids(stream.split(1e-9, 1 - 1e-9)[0])
