"""tf.data steps that are appended to a feeder's dataset are right, or refused."""

import numpy as np
import pytest
import tensorflow as tf

from tffeed import DataFeeder, StreamingDataFeeder

ROWS = np.arange(12)
Dataset = tf.data.Dataset
BUILT_ON = [lambda d: d, lambda d: d.map(lambda *row: row).prefetch(1)]


def feeder(**options):
    return DataFeeder(ROWS, ROWS, batch_size=2, **options)


def labels(dataset):
    return [row for _, y in dataset for row in y.numpy().tolist()]


def branches(dataset):
    x = dataset.map(lambda x, y: x)
    return x, dataset.map(lambda x, y: y)


@pytest.mark.parametrize("build", BUILT_ON)
@pytest.mark.parametrize("options", [{}, {"shuffle": False, "last_batch": "roll_over"}])
def test_a_changing_order_cannot_be_split(build, options):
    dataset = build(feeder(**options).dataset("train"))
    with pytest.raises(ValueError, match=r"split\(\).*start_step"):
        dataset.skip(2)
    with pytest.raises(ValueError, match=r"feeder\.split"):
        dataset.enumerate().filter(lambda place, _: place % 2 == 0)
    assert len(labels(dataset.shard(2, 0))) == 6
    with pytest.raises(ValueError, match=r"feeder\.shard"):
        dataset.shard(2, 1)


def test_unshuffled_buckets_change_their_order_too():
    rows = [[1] * length for length in range(1, 51)]
    bucketed = DataFeeder(rows, batch_size=8, pad_value=0, bucket=True, shuffle=False)
    first, second = ([b.index.tolist() for b in bucketed.batches("train")] for _ in range(2))
    assert first != second
    with pytest.raises(ValueError, match=r"split\(\)"):
        bucketed.dataset("train").skip(2)


@pytest.mark.parametrize("build", BUILT_ON)
def test_a_fixed_order_can_be_split_and_zipped(build):
    for fixed in (
        feeder().dataset("train", start_step=0),
        feeder().dataset("eval"),
        feeder(shuffle=False).dataset("train"),
    ):
        dataset = build(fixed)
        assert sorted(labels(dataset.take(2)) + labels(dataset.skip(2))) == list(ROWS)
        assert sorted(labels(dataset.shard(2, 0)) + labels(dataset.shard(2, 1))) == list(ROWS)
        pairs = Dataset.zip(branches(dataset)).as_numpy_iterator()
        assert [x.ravel().tolist() == y.tolist() for x, y in pairs] == [True] * 6


@pytest.mark.parametrize("build", BUILT_ON)
@pytest.mark.parametrize("options", [{}, {"shuffle": False, "augment": lambda x, y, seed: (x, y)}])
def test_branches_of_a_training_dataset_cannot_be_zipped(build, options):
    x, y = branches(build(feeder(**options).dataset("train")))
    for parts in [(x, y)], [x, y], [{"x": Dataset.zip(x, Dataset.range(6)), "y": y}]:
        with pytest.raises(ValueError, match=r"one map\(\)"):
            Dataset.zip(*parts)


def test_two_datasets_of_one_feeder_can_be_zipped():
    one = feeder()
    pairs = list(Dataset.zip(one.dataset("train"), one.dataset("train").enumerate()))
    first, second = labels(a for a, _ in pairs), labels(b for _, (_, b) in pairs)
    assert first != second
    assert sorted(first) == sorted(second) == list(ROWS)


def test_an_iterator_cannot_be_split_or_zipped():
    dataset = StreamingDataFeeder(iter(ROWS), iter(ROWS), batch_size=2).dataset("eval")
    with pytest.raises(ValueError, match="islice"):
        dataset.skip(2)
    with pytest.raises(ValueError, match=r"one map\(\)"):
        Dataset.zip(branches(dataset))
    assert labels(dataset) == list(ROWS)


def test_appended_steps_still_get_autograph():
    def signed(x, y):
        return y if y[0] < 2 else -y

    dataset = feeder().dataset("eval")
    total = tf.function(lambda: dataset.map(signed).reduce(np.zeros(2, "i8"), tf.add))
    assert total().numpy().tolist() == [-30, -34]


def test_workers_need_one_seed():
    unseeded = feeder(random_state=None)
    for each in unseeded, unseeded.with_options(batch_size=3):
        with pytest.raises(ValueError, match="random_state=None"):
            each.shard(0, 2)
        with pytest.raises(ValueError, match="random_state=None"):
            each.dataset("train").shard(2, 0)


def test_ignore_errors_skips_the_batch_that_a_hook_fails_on():
    def picky(y):
        tf.debugging.assert_none_equal(y, tf.cast(5, y.dtype))
        return y

    dataset = feeder(output_map=picky).dataset("eval")
    assert len(dataset) == 6
    assert labels(dataset.ignore_errors()) == [0, 1, 2, 3, 6, 7, 8, 9, 10, 11]


@pytest.mark.parametrize("options", [{}, {"input_map": lambda x: x + 1, "n_samples": 201}])
@pytest.mark.parametrize("once", [False, True])
def test_ignore_errors_lets_bad_data_out(options, once):
    rows = [1.0] * 200 + [np.nan]
    source = iter(rows) if once else lambda: iter(rows)
    dataset = StreamingDataFeeder(source, batch_size=50, **options).dataset("eval")
    with pytest.raises(tf.errors.CancelledError, match="Remove ignore_errors"):
        list(dataset.ignore_errors())
