"""What every source must do, in the same way."""

import copy
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from support import (
    EXACT,
    MIXES,
    SOURCES,
    Maker,
    MixMaker,
    assert_dataset_equals_batches,
    assert_same,
    eventually,
    flat,
    numbered,
    order,
    own_threads,
    small_blocks,
)

from tffeed import DataError

POLICIES = ["keep", "discard", "pad", "roll_over"]
# Chunks are always read on threads. Rows in memory are not, if they are as few as here.
WAYS = [(source, False) for source in SOURCES] + [(source, True) for source in (*EXACT, "rows")]
WAYS += [("mix", True), ("lazy mix", False)]
EXACT = [*EXACT, "mix"]


@pytest.fixture(params=WAYS, ids=lambda way: way[0] + ", threaded" * way[1])
def make(request, tmp_path):
    source, threaded = request.param
    with small_blocks(threaded):
        yield (MixMaker if source in MIXES else Maker)(source, tmp_path)


def draw(rng, index):
    return rng.integers(len(index), size=len(index) + 4)


@pytest.fixture(
    params=[("cache", "sampler"), ("mix", "sampler"), ("mix", "weights"), ("lazy mix", "weights")],
    ids=", ".join,
)
def drawing(request, tmp_path):
    """Makes feeders whose training epochs repeat some rows and leave others out."""
    source, option = request.param
    make = (MixMaker if source in MIXES else Maker)(source, tmp_path)
    with small_blocks():
        yield partial(make, **{option: draw if option == "sampler" else [0.7, 0.3]})


def test_small_blocks_take_the_threaded_path(tmp_path):
    for threaded in (False, True):
        before = own_threads()
        with small_blocks(threaded):
            next(batches := Maker("arrays", tmp_path)(*numbered(10), batch_size=3).batches("eval"))
        assert bool(own_threads() - before) == threaded
        batches.close()


def test_each_row_once_and_paired(make):
    x, y = numbered(23)
    batches = list(make(x, y, batch_size=5, shuffle_buffer=9).batches("train"))
    assert sorted(flat(batches)) == list(range(23)) != flat(batches)
    assert [(batch.epoch, batch.step) for batch in batches] == [(0, step) for step in range(5)]
    for batch in batches:
        assert_same((batch.x, batch.y, batch.weight), (x[batch.index], y[batch.index], None))


def test_every_epoch_has_a_new_order_that_repeats_by_seed(make):
    feeder = make(*numbered(40), batch_size=8)
    first, second = flat(feeder.batches("train")), flat(feeder.batches("train"))
    assert first != second
    assert feeder.epoch == 2
    assert flat(feeder.with_options().batches("train", epochs=2)) == first + second
    assert flat(feeder.with_options(random_state=1).batches("train")) not in (first, second)
    feeder.epoch = 1
    assert flat(feeder.batches("train")) == second


def test_an_epoch_is_claimed_by_the_first_batch(make):
    feeder = make(*numbered(10), batch_size=3)
    passes = iter(feeder.dataset("train", epochs=3)), feeder.batches("train", epochs=None)
    iter(feeder.dataset("train").map(lambda x, y: x).prefetch(2))
    list(feeder.dataset("eval"))
    assert feeder.epoch == 0
    next(passes[0])
    assert feeder.epoch == 3
    assert next(passes[1]).epoch == 3
    assert feeder.epoch == 4


@pytest.mark.parametrize("mode", ["eval", "predict"])
def test_other_modes_give_every_row_in_order(make, mode):
    x, y = numbered(10)
    batches = list(make(x, y, batch_size=3, last_batch="discard").batches(mode))
    assert order(batches) == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]
    assert (batches[0].y is None) == (mode == "predict")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("keep", "012 345 678 9 012 345 678 9"),
        ("discard", "012 345 678 012 345 678"),
        ("pad", "012 345 678 901 012 345 678 901"),
        ("roll_over", "012 345 678 901 234 567"),
    ],
)
def test_last_batch(make, policy, expected):
    feeder = make(*numbered(10), batch_size=3, shuffle=False, last_batch=policy)
    batches = list(feeder.batches("train", epochs=2))
    assert " ".join("".join(map(str, batch.y)) for batch in batches) == expected
    assert len(feeder) == len(batches) / 2
    if policy == "pad":
        assert [batch.pad for batch in batches[:4]] == [0, 0, 0, 2]
        assert [batch.weight.tolist() for batch in batches[2:4]] == [[1, 1, 1], [1, 0, 0]]


def test_filler_goes_round_as_often_as_needed(make):
    [batch] = make(*numbered(2), batch_size=7).batches("eval", last_batch="pad")
    assert (batch.index.tolist(), batch.pad) == ([0, 1, 0, 1, 0, 1, 0], 5)


def test_roll_over_loses_nothing(make):
    feeder = make(*numbered(11), batch_size=4, last_batch="roll_over", shuffle_buffer=6)
    run = [row for _ in range(11) for row in flat(feeder.batches("train"))]
    assert [sorted(epoch) for epoch in np.reshape(run, (8, 11))] == [list(range(11))] * 8


def test_too_few_rows_to_discard(make):
    with pytest.raises(ValueError, match="leaves no batch"):
        make(*numbered(2), batch_size=3, last_batch="discard").batches("train")


@pytest.mark.parametrize("policy", POLICIES)
def test_dataset_equals_batches(make, policy):
    x, y = numbered(14)
    feeder = make(
        {"b": x, "a": (y * 2.0, x.astype(np.int16))},
        {"z": y % 3, "t": y},
        n_classes={"z": 3},
        sample_weight=y / 7,
        batch_size=4,
        last_batch=policy,
    )
    for mode in ("train", "eval", "predict"):
        assert_dataset_equals_batches(feeder, mode, epochs=2)
    dataset = feeder.dataset("train", epochs=2)
    assert tf.data.experimental.cardinality(dataset) == 2 * len(feeder)
    assert dataset.element_spec[1]["z"].shape.as_list() == [None if policy == "keep" else 4, 3]


def test_unlabelled_data(make):
    x, _ = numbered(6)
    assert_same(next(make(x, batch_size=6).dataset("eval").as_numpy_iterator()), x)
    assert_same(next(make((x, x), batch_size=6).dataset("eval").as_numpy_iterator()), ((x, x),))


def test_endless(make):
    dataset = make(*numbered(5), batch_size=2).dataset("train", epochs=None)
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    assert [len(y) for _, y in dataset.take(7)] == [2, 2, 1, 2, 2, 1, 2]


@pytest.mark.parametrize("policy", POLICIES)
def test_resume_at_every_step(make, policy):
    feeder = make(*numbered(14), batch_size=4, last_batch=policy, shuffle_buffer=6)
    run, steps = list(feeder.batches("train", epochs=4)), len(feeder)
    for step in range(3 * steps):
        resumed = list(feeder.batches("train", start_step=step, epochs=2))
        assert_same(resumed, run[step : (step // steps + 2) * steps])
    assert feeder.epoch == 4
    assert len(feeder.dataset("train", start_step=steps + 1)) == steps - 1
    assert_dataset_equals_batches(feeder, "train", start_step=steps + 1)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("n", [18, 19, 23])
def test_shards_share_the_unsharded_epoch(make, policy, n):
    feeder = make(*numbered(n), batch_size=2, last_batch=policy, shuffle_buffer=8)
    whole, shards = feeder.with_options(batch_size=6), [feeder.shard(i, 3) for i in range(3)]
    for _ in range(2):
        expected, parts = list(whole.batches("train")), [list(s.batches("train")) for s in shards]
        assert {len(part) for part in parts} == {len(expected)} == set(map(len, shards))
        assert all(len(batch.index) for part in parts for batch in part)
        assert sorted(real_rows(b for part in parts for b in part)) == sorted(real_rows(expected))
        if make.source in EXACT or make.is_stream:
            for step, batch in enumerate(expected[:-2]):
                assert flat(part[step] for part in parts) == batch.index.tolist()
    assert sorted(row for shard in shards for row in flat(shard.batches("eval"))) == list(range(n))
    assert sum(shard.n_samples for shard in shards) == n


@pytest.mark.parametrize("policy", POLICIES)
def test_drawn_epochs_resume_and_shard(drawing, policy):
    feeder = drawing(*numbered(15), batch_size=6, last_batch=policy, shuffle_buffer=6)
    run, steps = list(feeder.batches("train", epochs=3)), len(feeder)
    assert len(run) == 3 * steps
    assert order(run[:steps]) != order(run[steps : 2 * steps])
    assert all(batch.y.tolist() == batch.index.tolist() for batch in run)
    for step in range(2 * steps):
        resumed = list(feeder.batches("train", start_step=step, epochs=2))
        assert_same(resumed, run[step : (step // steps + 2) * steps])
    shards = [feeder.with_options(batch_size=2).shard(i, 3) for i in range(3)]
    parts = [list(shard.batches("train", start_step=steps)) for shard in shards]
    assert {len(part) for part in parts} == {steps}
    together = [batch for part in parts for batch in part]
    assert sorted(real_rows(together)) == sorted(real_rows(run[steps : 2 * steps]))
    assert_same(list(shards[1].batches("train", start_step=steps + 1)), parts[1][1:])
    assert_dataset_equals_batches(feeder, "train", start_step=steps + 1)
    assert flat(feeder.batches("eval")) == list(range(15))


def real_rows(batches):
    return [row for batch in batches for row in batch.index[: len(batch.index) - batch.pad]]


@pytest.mark.parametrize(("n", "batch_size", "message"), [(2, 4, "fewer"), (7, 1, "equal step")])
def test_impossible_shards(make, n, batch_size, message):
    with pytest.raises(ValueError, match=message):
        make(*numbered(n), batch_size=batch_size).shard(0, 3).batches("train")


def test_values_and_labels(make):
    x = np.array([0.5, np.nan, 2.0])
    options = {"classes": [7, -1], "ignore_label": 255, "class_weight": {7: 3}, "fill": -9}
    feeder = make(x, np.array([-1, 255, 7]), sample_weight=np.full(3, 2), shuffle=False, **options)
    [batch] = feeder.batches("train")
    assert_same(batch.x, np.float32([[0.5], [-9], [2]]))
    assert_same(batch.y, np.float32([[0, 1], [0, 0], [1, 0]]))
    assert_same(batch.weight, np.float32([2, 0, 6]))
    assert_same(feeder.to_numpy().weight, np.float32([2, 0, 2]))
    assert (feeder.input_shape, feeder.output_shape) == ((None, 1), (None, 2))
    assert (feeder.n_classes, feeder.classes, feeder.n_samples) == (2, [7, -1], 3)


def test_bad_rows_are_named(make):
    x, y = numbered(30)
    x[21, 1] = np.nan
    first = 12 * (make.source in MIXES)  # A mix names the feeder, and the row in that.
    with pytest.raises(DataError, match=rf"x has a missing .* row {21 - first}: nan\. Pass fill="):
        list(make(x, y, batch_size=4).batches("train"))
    with pytest.raises(DataError, match=rf"y has a label outside 0\.\.28 .* row {29 - first}: 29"):
        list(make(x, y, n_classes=29, fill=0, batch_size=4).batches("train"))


def test_an_error_never_looks_like_the_end(make):
    x, y = numbered(30)
    x[21] = np.nan
    try:
        iterator = iter(make(x, y, batch_size=4).dataset("eval"))
    except DataError:
        assert make.source in ("arrays", "cache")
        return
    for _ in range(2):
        with pytest.raises(
            tf.errors.InvalidArgumentError, match="row 9" if make.source in MIXES else "row 21"
        ):
            list(iterator)


def test_batches_belong_to_the_caller(make):
    x, y = numbered(12)
    feeder = make(x, y, batch_size=4, last_batch="pad")
    for batch in feeder.batches("eval", epochs=2):
        assert_same(batch.y, batch.index)
        batch.x[:] = batch.y[:] = batch.index[:] = -1
    assert_same(feeder.to_numpy()[:2], numbered(12))
    assert_same((x, y), numbered(12))


def test_many_blocks(make):
    make.chunk = 1500
    x = np.arange(9000, dtype=np.float32)[:, None] * np.ones(400, np.float32)
    feeder = make(x, np.arange(9000) % 7, n_classes=7, batch_size=64, shuffle_buffer="6MB")
    kept = list(feeder.batches("train"))
    assert sorted(flat(kept)) == list(range(9000))
    for batch, (got_x, got_y) in zip(kept, feeder.dataset("train", start_step=0), strict=True):
        assert_same((batch.x, batch.y.argmax(1)), (x[batch.index], batch.index % 7))
        assert_same((got_x.numpy(), got_y.numpy()), batch[:2])


def test_hooks_run_in_every_source(make):
    feeder = make(*numbered(9), batch_size=4, input_map=lambda x: x[:, :1] * 2)
    for batch in feeder.batches("train"):
        assert_same(batch.x, np.float32(batch.index * 2)[:, None])
    assert feeder.input_shape == (None, 1)
    assert_dataset_equals_batches(feeder, "train")


def test_stopping_early_leaves_no_thread(make):
    before = own_threads()
    feeder = make(*numbered(50), batch_size=2)
    next(feeder.batches("train", epochs=None))
    next(iter(feeder.dataset("train", epochs=None)))
    assert eventually(lambda: own_threads() <= before)


def test_several_passes_at_once(make):
    feeder = make(*numbered(20), batch_size=3)
    together = list(zip(*(feeder.batches("train") for _ in range(3)), strict=True))
    feeder.epoch = 0
    for one in zip(*together, strict=True):
        assert order(one) == order(feeder.batches("train"))


def test_refusals(make):
    feeder = make(*numbered(10))
    with pytest.raises(TypeError, match=r"dataset\(mode\)"):
        iter(feeder)
    with pytest.raises(ValueError, match="mode must be one of"):
        feeder.dataset("test")
    with pytest.raises(ValueError, match='start_step is for "train"'):
        feeder.dataset("eval", start_step=0)
    with pytest.raises(ValueError, match='roll_over is for "train"'):
        feeder.batches("predict", last_batch="roll_over")
    if make.source not in EXACT:
        for option, value in {"balance": True, "bucket": True, "sampler": draw}.items():
            with pytest.raises(ValueError, match=r"cache\(\)"):
                feeder.with_options(**{option: value})


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_changing_a_batch_changes_nothing_else(make, mode):
    feeder = make(*numbered(10), batch_size=4, last_batch="pad")
    expected = copy.deepcopy(list(feeder.batches(mode, epochs=2, last_batch="pad")))
    for _ in range(2):
        feeder.epoch = 0
        batches = feeder.batches(mode, epochs=2, last_batch="pad")
        for batch, original in zip(batches, expected, strict=True):
            assert_same(batch, original)
            batch.x[:], batch.y[:], batch.index[:] = -1, -1, -1


@pytest.mark.parametrize("sharded", [False, True])
def test_a_dataset_made_inside_a_tf_function(make, sharded):
    def hook(x, epoch):
        if epoch > 0:  # Hooks still get AutoGraph.
            x = x * 2
        return x

    feeder = make(np.ones((20, 1)), batch_size=5, input_map=hook)

    @tf.function
    def total():
        result = 0.0
        for x in (feeder.shard(0, 2) if sharded else feeder).dataset("train", epochs=2):
            result += tf.reduce_sum(x)
        return result

    assert total() == (30 if sharded else 60)
