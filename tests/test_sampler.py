"""The `sampler` option. test_contract.py has its resume and shards."""

import numpy as np
import pytest
from support import flat, numbered, order

from tffeed import DataFeeder


def feeder_of(sampler, n=10, **options):
    return DataFeeder(*numbered(n), **{"batch_size": 3} | options, sampler=sampler)


def test_batches_are_cut_from_its_positions():
    feeder = feeder_of(lambda epoch: [epoch, 7, 7, 2])
    assert order(feeder.batches("train", epochs=2)) == [[0, 7, 7], [2], [1, 7, 7], [2]]
    assert (len(feeder), feeder.n_samples) == (2, 10)
    assert flat(feeder.batches("eval")) == list(range(10))
    assert feeder.stats().y.count.tolist() == [10]
    assert len(feeder.with_options(sampler=None)) == 4


@pytest.mark.parametrize("kind", [list, iter, np.uint8, lambda rows: range(2, -1, -1)])
def test_any_sequence_will_do(kind):
    assert flat(feeder_of(lambda: kind([2, 1, 0])).batches("train")) == [2, 1, 0]


def test_rng_follows_the_seed_and_the_epoch_whatever_shuffle_says():
    def run(**options):
        feeder = feeder_of(lambda rng: rng.integers(10, size=20), **options)
        return flat(feeder.batches("train", epochs=2))

    assert run() == run(shuffle=False) != run(random_state=1)
    assert run()[:20] != run()[20:]


def test_parts_windows_and_caches_give_their_own_index():
    def evens(index):
        positions = np.flatnonzero(index % 2 == 0)
        index[:] = 0  # It is the sampler's own copy.
        return positions

    feeder = feeder_of(evens, 20)
    part = feeder.split(0.5, 0.5)[1]
    for own in (part, part.cache(), feeder.subset([9, 4, 2]), feeder.windows(3, stride=3)):
        assert flat(own.batches("train", epochs=2)) == 2 * [i for i in own.index if i % 2 == 0]


def test_a_sampler_without_index_cannot_follow_its_rows():
    feeder = feeder_of(lambda: [0, 1])
    for derive in ("split(0.5, 0.5)", "kfold(2)", "subset([1, 2])", "windows(2)"):
        with pytest.raises(ValueError, match="Let it take index"):
            eval(f"feeder.{derive}", {"feeder": feeder})
    part = feeder_of(None).subset([5, 6]).with_options(sampler=lambda: [1, 0])
    assert flat(part.batches("train")) == flat(part.cache().batches("train")) == [6, 5]


def test_new_data_is_not_trained_in_the_old_data_s_order():
    new = feeder_of(lambda index: index[::2]).with_data(*numbered(4))
    assert flat(new.batches("predict")) == [0, 1, 2, 3]
    assert "4 rows" in repr(new)
    with pytest.raises(ValueError, match="made for other rows"):
        new.batches("train")
    assert flat(new.with_options(sampler=lambda: [3]).batches("train")) == [3]


def test_chance_of_its_own_cannot_be_shared_or_resumed():
    feeder = feeder_of(lambda: np.random.default_rng().permutation(50), 50)
    assert sorted(flat(feeder.batches("train"))) == list(range(50))
    with pytest.raises(ValueError, match=r"shard needs the same order.* take rng"):
        feeder.shard(0, 2)
    with pytest.raises(ValueError, match="start_step needs the same order"):
        feeder.batches("train", start_step=3)
    with pytest.raises(ValueError, match="same number as random_state"):
        feeder_of(lambda rng: rng.permutation(10), shuffle=False, random_state=None).shard(0, 2)


def test_every_epoch_must_be_as_long():
    with pytest.raises(ValueError, match="5 positions for epoch 1, but 4 for epoch 0"):
        list(feeder_of(lambda epoch: range(4 + epoch)).batches("train", epochs=2))


@pytest.mark.parametrize(
    ("sampler", "options", "message"),
    [
        ([0, 1], {}, "must be a function"),
        (lambda n: [0], {}, "needs 'n'"),
        (list, {}, "no position"),
        (lambda: None, {}, "not None"),
        (lambda: [0.0], {}, "whole positions"),
        (lambda: [[0, 1]], {}, r"shape \(1, 2\)"),
        (lambda index: index > 3, {}, "flatnonzero"),
        (lambda: [0, 10], {}, "returned 10 .* from 0 to 9"),
        (lambda: [-1], {}, "returned -1"),
        (lambda: [0], {"balance": True}, "Keep one"),
        (lambda: [0], {"bucket": True}, "Keep one"),
    ],
)
def test_refusals(sampler, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        feeder_of(sampler, **options)
