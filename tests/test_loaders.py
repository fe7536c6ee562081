"""Other libraries' sources of ready-made batches."""

import numpy as np
import pytest
import tensorflow as tf
from support import assert_same, numbered

from tffeed import StreamingDataFeeder, make_feeder

X, Y = numbered(10)
BATCHES = [(X[at : at + 4], Y[at : at + 4]) for at in (0, 4, 8)]


def elements(feeder):
    return list(feeder.dataset("train").as_numpy_iterator())


class Rotating(tf.keras.utils.Sequence):
    def __init__(self):
        super().__init__()
        self.epochs = 0

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return BATCHES[(index + self.epochs) % 3]

    def on_epoch_end(self):
        self.epochs += 1


def test_a_keras_dataset_keeps_its_batches_and_its_epochs():
    feeder = make_feeder(Rotating())
    assert len(feeder) == feeder.dataset("train").cardinality() == 3
    assert_same(elements(feeder), BATCHES)
    assert_same(elements(feeder), BATCHES[1:] + BATCHES[:1])
    assert_same(elements(make_feeder(Rotating(), batch_size=5)), [(X[:5], Y[:5]), (X[5:], Y[5:])])
    with pytest.raises(TypeError, match="batch_size=None"):
        make_feeder(lambda: Rotating()).to_numpy()


def test_a_fit_ends_each_of_a_keras_datasets_epochs():
    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mae")
    source = Rotating()
    model.fit(make_feeder(source).dataset("train"), epochs=3, verbose=0, shuffle=False)
    assert source.epochs == 3


def test_a_torch_loader_gives_x_and_y():
    data = pytest.importorskip("torch").utils.data
    rows = list(zip(X, Y, strict=True))
    loader = data.DataLoader(rows, batch_size=4)
    assert len(make_feeder(loader)) == 3
    for feeder in (
        make_feeder(loader),
        make_feeder(iter(loader)),
        StreamingDataFeeder(lambda: loader, batch_size=None),
        make_feeder(data.DataLoader(rows, batch_size=None), batch_size=4),
    ):
        assert_same(elements(feeder), BATCHES)
    nested = data.DataLoader([((x, "t"), y) for x, y in rows], batch_size=4)
    assert_same(make_feeder(nested).to_numpy()[:2], ((X, np.array([b"t"] * 10, object)), Y))


def test_a_batched_tf_dataset_is_not_batched_again():
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).batch(4)
    with pytest.raises(TypeError, match="batch_size=None"):
        make_feeder(dataset)
    assert_same(elements(make_feeder(dataset, batch_size=None)), BATCHES)
