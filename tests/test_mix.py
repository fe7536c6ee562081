"""`tffeed.mix`. test_contract.py runs mixes without weights as it does any source."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from support import (
    SOURCES,
    Maker,
    assert_dataset_equals_batches,
    assert_same,
    flat,
    numbered,
    order,
    small_blocks,
)

from tffeed import DataError, DataFeeder, Pad, StreamingDataFeeder, mix, prepare
from tffeed.order.mix import hands


def feeders(*sizes, makers=None, **options):
    """Over consecutive rows of one table, so that y equals the mix's index."""
    parts = zip(
        *(np.split(own, np.cumsum(sizes)[:-1]) for own in numbered(sum(sizes))), strict=True
    )
    makers = makers or [DataFeeder] * len(sizes)
    return [make(*part, **options) for make, part in zip(makers, parts, strict=True)]


def counts(batch, sizes):
    rows = batch.index[: len(batch.index) - batch.pad]
    return np.bincount(np.cumsum(sizes).searchsorted(rows, "right"), minlength=len(sizes))


def assert_goes_round(rows, own):
    rows = [row for row in rows if row in own]
    times = [rows.count(row) for row in own]
    assert max(times) - min(times) <= 1 <= min(times)


def test_without_weights_it_is_one_feeder_over_the_joined_rows():
    mixed, joined = mix(feeders(7, 1, 12), batch_size=3), DataFeeder(*numbered(20), batch_size=3)
    assert_same(list(mixed.batches("train", epochs=2)), list(joined.batches("train", epochs=2)))
    assert mixed.index.tolist() == list(range(20))
    assert repr(mixed).startswith("Mix: 20 rows, 7 steps")


@pytest.mark.parametrize("seed", range(12))
def test_every_batch_of_every_worker_holds_each_share(seed):
    rng = np.random.default_rng(seed)
    sizes, workers = rng.integers(5, 40, rng.integers(2, 6)), int(rng.integers(1, 4))
    weights = rng.random(len(sizes)) + 0.1
    options = {"batch_size": int(rng.integers(1, 4) ** 2), "shuffle": bool(seed % 3)}
    options["last_batch"] = "pad" if options["batch_size"] == 1 else "discard"
    mixed, shares = mix(feeders(*sizes), weights, **options), weights / weights.sum()
    runs = [list(mixed.shard(i, workers).batches("train", epochs=30)) for i in range(workers)]
    batches = [batch for run in runs for batch in run]
    each = np.array([counts(batch, sizes) for batch in batches])
    if options["last_batch"] == "discard":
        assert (abs(each - each.sum(1, keepdims=True) * shares) < 1).all()
    assert (abs(each.sum(0) - each.sum() * shares) < 8).all()
    rows = [row for batch in batches for row in batch.y[: len(batch.y) - batch.pad]]
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        assert_goes_round(rows, range(stop - size, stop))


def test_all_kinds_in_one_mix(tmp_path, monkeypatch):
    monkeypatch.setattr(hands, "_TILE", 16)
    sizes = range(5, 5 + len(SOURCES))
    parts = feeders(*sizes, makers=[Maker(source, tmp_path) for source in SOURCES])
    n = sum(sizes)
    for weights in (None, sizes[::-1]):
        mixed = mix(parts, weights, batch_size=16)
        with small_blocks():
            run = list(mixed.batches("train", epochs=3))
        assert_same(list(mixed.batches("train", start_step=7, epochs=2)), run[7:])
        assert all(batch.y.tolist() == batch.index.tolist() for batch in run)
        if weights is None:
            assert sorted(flat(run[:5])) == list(range(n))
        assert_same(mixed.to_numpy()[:2], numbered(n))
        assert mixed.shard(1, 3).index.tolist() == flat(mixed.shard(1, 3).batches("eval"))


def test_rounds_differ_and_a_weight_of_0_is_only_evaluated():
    mixed = mix(feeders(6, 100, 3), [1, 1, 0], batch_size=2)
    rows = flat(mixed.batches("train", epochs=2))
    rounds = np.reshape([row for row in rows if row < 6][:60], (10, 6))
    assert (np.sort(rounds) == np.arange(6)).all()
    assert len(np.unique(rounds, axis=0)) > 5
    assert max(rows) < 106
    assert flat(mixed.batches("eval")) == list(range(109))


def test_a_far_epoch_is_found_at_once():
    mixed = mix(feeders(5, 9), [0.3, 0.7], batch_size=4)
    run = list(mixed.batches("train", start_step=4 * 10**12, epochs=3))
    assert_goes_round(flat(run), range(5))
    assert_goes_round(flat(run), range(5, 14))


@pytest.mark.parametrize("source", ["arrays", "dask"])
def test_windows_and_parts(source, tmp_path):
    series = Maker(source, tmp_path)(*numbered(30))
    parts = [series.windows(3).subset([20, 4, 9]), series.subset(slice(10, 20)).windows(3)]
    expected = [np.concatenate(own) for own in zip(*(p.to_numpy()[:2] for p in parts), strict=True)]
    mixed = mix(parts, [1, 1], batch_size=4)
    assert mixed.input_shape == (None, 3, 2)
    for feeder in (mixed, mixed.cache()):
        for batch in feeder.batches("train", epochs=2):
            assert_same(batch[:2], [own[batch.index] for own in expected])
    with pytest.raises(ValueError, match="each feeder"):
        mixed.split(0.5, 0.5)


def test_windows_with_columns_known_ahead():
    table = pd.DataFrame({"a": np.arange(9.0), "b": -np.arange(9.0), "t": np.arange(9)})
    parts = [
        DataFeeder(own, target="a", columns=["a", "b"]).windows(2, time="t", future="b")
        for own in (table, table[::-1] + 20)
    ]
    rows = mix(parts).to_numpy()
    assert list(rows.x) == ["past", "future"]
    assert rows.y.ravel().tolist() == [*range(2, 9), *range(22, 29)]


def test_each_keeps_its_encoding():
    first = pd.DataFrame({"a": [1, np.nan], "kind": ["cat", "?"], "w": [2, 3]})
    second = pd.DataFrame({"label": ["dog"], "a": [np.nan]})
    options = {"classes": ["cat", "dog"]}
    mixed = mix(
        [
            DataFeeder(second, target="label", fill=-2, **options),
            DataFeeder(
                first, target="kind", fill=-1, ignore_label="?", sample_weight="w", **options
            ),
        ],
        class_weight={"dog": 5},
        shuffle=False,
    )
    [batch] = mixed.batches("train")
    expected = [[-2], [1], [-1]], [[0, 1], [1, 0], [0, 0]], [5, 2, 0]
    assert_same(batch[:3], list(map(np.float32, expected)))
    assert mixed.decode([[0.1, 0.9]]).tolist() == ["dog"]
    assert mixed.with_options(one_hot=False).to_numpy().y.tolist() == [1, 0, 0]
    assert mixed.stats().y.class_counts == {"cat": 1, "dog": 1}
    with pytest.raises(ValueError, match="different ways"):
        mixed.with_data(second)


def test_text_and_rows_of_varying_length():
    def part(*lengths):
        x = {"ids": [[n] * n for n in lengths], "name": [f"row {n}" for n in lengths]}
        return DataFeeder(x, pad_value=0)

    mixed = mix([part(1, 6, 3), part(5, 2, 4)], batch_size=2, bucket=True)
    batches = list(mixed.batches("train"))
    assert sorted(sorted(b.x["ids"][:, 0].tolist()) for b in batches) == [[1, 2], [3, 4], [5, 6]]
    for batch in batches:
        assert batch.x["name"].ravel().tolist() == [b"row %d" % n for n in batch.x["ids"][:, 0]]
    assert_dataset_equals_batches(mixed, "train")


def test_rounded_lengths_and_tags():
    options = {"pad_value": Pad(length="rounded"), "classes": ["a", "b"], "multi_label": True}
    short = DataFeeder([[1], [2] * 9], [["a"], []], **options)
    long = DataFeeder([[3] * 2, [4] * 10], [["a", "b"], ["b"]], **options)
    read = DataFeeder([2, 10], [["a", "b"], ["b"]], read=lambda n: [n] * n, **options)
    for other, widths in ((long, [8, 10, 8, 10]), (read, [8, 12, 8, 12])):
        batches = list(mix([short, other], batch_size=1).batches("eval"))
        assert [batch.x.shape[1] for batch in batches] == widths
        assert [batch.y[0].tolist() for batch in batches] == [[1, 0], [0, 0], [1, 1], [0, 1]]


def test_parts_and_caches_keep_the_weights():
    mixed = mix(feeders(40, 10), [1, 3], batch_size=4)
    train, val = mixed.split(0.8, 0.2, stratify=np.arange(50) < 40)
    assert sorted([*train.index, *val.index]) == list(range(50))
    run = list(train.batches("train", epochs=5))
    assert {tuple(counts(batch, [40, 10])) for batch in run} == {(1, 3)}
    assert set(flat(run)) == set(train.index)
    assert_same(list(train.cache().batches("train", epochs=5)), run)
    with pytest.raises(ValueError, match=r"no row of feeders\[1\]"):
        mixed.subset(slice(40)).batches("train")


def test_a_mix_of_mixes_and_orders_of_its_own():
    a, b, c = feeders(4, 3, 5)
    assert_goes_round(flat(mix([mix([a, b]), c], [9, 1]).batches("train", epochs=5)), range(7))
    drawn = mix([a, b, c], sampler=lambda epoch: [11, 0] if epoch else [5, 5])
    assert order(drawn.batches("train", epochs=3)) == [[5, 5], [11, 0], [11, 0]]
    labelled = [DataFeeder(np.zeros(n), [n % 2] * n, classes=[0, 1]) for n in (9, 2)]
    assert 5 <= next(mix(labelled, balance=True).batches("train")).y[:, 0].sum() <= 6


def test_new_data_and_plots():
    mixed = mix(feeders(6, 4, batch_size=2), [1, 1], batch_size=5, input_map=lambda x: x + 1)
    new = mixed.with_data(np.zeros((7, 2)))
    assert [batch.x.tolist() for batch in new.batches("predict")] == [[[1, 1]] * n for n in (5, 2)]
    assert mixed.plot_samples(4, mode="train").axes
    assert mixed.epoch == 0


def reader(offset, bad=(), **options):
    """Rows that read as their number, from `offset` on."""

    def read(row):
        if row in bad:
            raise OSError("damaged")
        return np.float32([row + offset, -row - offset])

    return lambda x, y: options.get("make", DataFeeder)(
        np.arange(len(y)), y, read=read, on_error=options.get("on_error", "raise")
    )


def test_each_keeps_its_read(tmp_path):
    makers = [reader(0), DataFeeder, reader(12, make=Maker("rows", tmp_path))]
    parts = feeders(7, 5, 6, makers=makers)
    for mixed in (mix(parts[:2], batch_size=4), mix(parts, [1, 1, 2], batch_size=4)):
        run = list(mixed.batches("train", epochs=3))
        for batch in run:
            assert_same(batch[:3], (numbered(18)[0][batch.index], batch.index, None))
        assert_same(next(mixed.batches("train", start_step=len(mixed) + 1)), run[len(mixed) + 1])
        assert_same(mixed.cache().to_numpy()[:2], numbered(mixed.n_samples))
        with pytest.raises(ValueError, match="different ways"):
            mixed.with_data(np.arange(3))
    with pytest.raises(ValueError, match="on each of its feeders"):
        mix(parts, workers=2)


def test_rows_that_cannot_be_read():
    with pytest.raises(DataError, match=r"In feeders\[1\]: Row 20 .*damaged"):
        mix(feeders(5, 30, makers=[DataFeeder, reader(5, [20])])).to_numpy()
    mixed = mix(feeders(5, 30, makers=[DataFeeder, reader(5, [20], on_error="skip")]))
    with pytest.warns(UserWarning, match="damaged"):
        batches = list(mixed.batches("train"))
    good = [row for row in range(35) if row != 25]
    assert sorted(row for batch in batches for row in batch.y[batch.weight > 0]) == good
    assert all(batch.y.tolist() == batch.index.tolist() for batch in batches)
    assert (len(flat(batches)), list(mixed.errors)) == (35, [25])
    assert mixed.to_numpy().index.tolist() == mixed.cache().index.tolist() == good
    with pytest.raises(DataError, match="cannot be skipped"):
        list(mixed.batches("predict"))


def test_a_read_draws_anew_for_each_row_served():
    noisy = [DataFeeder(np.arange(3), read=lambda row, rng: rng.random(1)) for _ in range(2)]
    mixed = mix(noisy, [5, 1], batch_size=3)
    draws = [b.x for i in (0, 1) for b in mixed.shard(i, 2).batches("train", epochs=3)]
    assert len(np.unique(draws)) == 18
    assert_same(next(mixed.shard(1, 2).batches("train", start_step=2)).x, draws[-1])
    with pytest.raises(ValueError, match="freeze"):
        mixed.cache()


def test_feeders_must_have_learnt_one_prepare(tmp_path):
    first = pd.DataFrame({"size": [1.0, 2, np.nan, 4], "town": list("aabc"), "y": [0.0, 1, 2, 3]})
    second = pd.DataFrame({"size": [7.0, 9], "town": list("cd"), "y": [4.0, 5]})
    raw = DataFeeder(first, target="y", prepare={"y": prepare.Number()})
    learnt = raw.learn()
    stream = learnt.with_data(lambda: iter([second])).with_options(n_samples=2)
    expected = learnt.with_data(pd.concat([first, second], ignore_index=True)).to_numpy()
    for other in (stream, raw.cache().learn().with_data(second), learnt.with_data(second).cache()):
        mixed = mix([learnt, other])
        assert_same(mixed.to_numpy(), expected)
    assert_same(mixed.cache().to_numpy(), expected)
    assert_same(mixed.with_data(first).to_numpy(), learnt.to_numpy())
    assert (mixed.vocabularies, mixed.feature_names) == (learnt.vocabularies, learnt.feature_names)
    assert np.allclose(mixed.decode(expected.y).ravel(), range(6), atol=1e-5)
    assert sum(part.n_samples for part in mixed.split(0.5, 0.5, relearn=False)) == 6
    with pytest.raises(ValueError, match="relearn=False"):
        mixed.split(0.5, 0.5, relearn=True)
    with pytest.raises(ValueError, match=r"feeders\[1\] has prepare, and has not learnt"):
        mix([learnt, raw])
    with pytest.raises(DataError, match="different prepares"):
        mix([learnt, raw.subset([0, 1, 3]).learn()])


def test_a_mix_is_exported_only_if_its_feeders_encode_alike(tmp_path):
    alike, unlike = (
        mix([plain(fill=1), plain(fill=fill)], input_map=lambda x: -x) for fill in (1, 2)
    )
    alike.export(lambda x, training: x, tmp_path)
    serve = tf.saved_model.load(tmp_path).signatures["serving_default"]
    raw = tf.constant([[np.nan, 3]], serve.inputs[0].dtype)
    assert serve(x=raw)["scores"].numpy().tolist() == [[-1, -3]]
    with pytest.raises(ValueError, match="Call export on the one"):
        unlike.export(lambda x, training: x, tmp_path)


def plain(**options):
    return DataFeeder(*numbered(6), **options)


def stream():
    return StreamingDataFeeder(lambda: iter(range(6)), n_samples=6)


def frame(*names):
    return DataFeeder(pd.DataFrame(np.eye(2), columns=names))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mix([]), "at least one"),
        (lambda: mix(plain()), "list of feeders"),
        (lambda: mix([plain(), np.eye(2)]), "list of feeders"),
        (lambda: mix([plain(), plain()], [1]), "one number for each of the 2"),
        (lambda: mix([plain(), plain()], [1, -1]), "none negative"),
        (lambda: mix([plain()], [np.nan]), "one number"),
        (lambda: mix([plain()], [0]), "not all 0"),
        (lambda: mix([plain(), plain(input_map=abs)]), r"feeders\[1\] has input_map"),
        (lambda: mix([plain(sampler=lambda: [0])]), "pass sampler to mix"),
        (lambda: mix([plain(balance=True)]), "pass balance to mix"),
        (lambda: mix([plain(class_weight={0: 2})]), "pass class_weight to mix"),
        (lambda: mix([plain().shard(0, 2)]), "shard the mix"),
        (lambda: mix([mix([plain()], [1])]), "a mix with weights"),
        (lambda: mix([StreamingDataFeeder(lambda: iter([1]))]), "Give it n_samples"),
        (lambda: mix([StreamingDataFeeder(iter([1]), n_samples=1)]), "one-shot"),
        (lambda: mix([stream().split(0.5, 0.5)[0]]), r"Mix its cache\(\)"),
        (lambda: mix([stream()]).split(0.5, 0.5), "each feeder before mixing"),
        (lambda: mix([stream()], batch_size=None), "needs a batch_size"),
        (lambda: mix([plain()], n_classes=6), "on each of its feeders"),
        (lambda: mix([plain()], [1], balance=True), "undo the shares"),
        (lambda: mix([plain()]).windows(2), "Mix their windows"),
        (lambda: mix([plain()]).split(0.5, 0.5, ordered=True), "no order in time"),
        (lambda: mix([plain()] * 2).split(0.5, 0.5), "would share rows"),
        (lambda: mix([plain()]).split(0.5, 0.5, groups="a"), "Pass the values"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        (lambda: [plain(), frame("a", "b")], "one structure"),
        (lambda: [frame("a", "b"), frame("b", "a")], r"columns \('a', 'b'\) in feeders\[0\]"),
        (lambda: [frame("a", "b"), DataFeeder(np.eye(3))], r"shape \(2\) .* \(3\)"),
        (lambda: [plain(), plain(dtype="float64")], "same dtype"),
        (lambda: [plain(n_classes=6), plain(n_classes=7)], "same classes"),
        (lambda: [plain(n_classes=6), plain(classes=[5, 4, 3, 2, 1, 0])], "same classes"),
        (lambda: [plain(n_classes=6), plain(n_classes=6, one_hot=False)], "Pass one_hot"),
        (lambda: [plain(), plain(ignore_label=3)], "ignore_label"),
    ],
)
def test_rows_must_mean_the_same(pair, message):
    with pytest.raises(DataError, match=message):
        mix(pair())
