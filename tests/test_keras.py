"""Real Keras models. These also run on Keras 2, and on Keras 3's JAX back end."""

import itertools

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from support import Maker, assert_same, flat, numbered

from tffeed import DataError, DataFeeder, StreamingDataFeeder

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
QUIET = {"verbose": 0, "shuffle": False}


def linear(width=2, outputs=1, loss="mse", rate=1e-3, **options):
    start = keras.initializers.Constant(0.1)
    model = keras.Sequential(
        [keras.Input((width,)), keras.layers.Dense(outputs, None, True, start)]
    )
    model.compile(keras.optimizers.SGD(rate), loss, **options)
    return model


def test_fit_evaluate_predict(make):
    x = np.random.default_rng(0).normal(size=(203, 2))
    y = np.where(x[:, 0] > x[:, 1], 7, -1)
    make.chunk = 50
    feeder = make(x, y, classes=[7, -1], batch_size=16)
    model = linear(2, 2, keras.losses.CategoricalCrossentropy(from_logits=True), rate=1.0)
    model.fit(feeder.dataset("train"), validation_data=feeder.dataset("eval"), epochs=3, **QUIET)
    assert (feeder.decode(model.predict(feeder.dataset("predict"), verbose=0)) == y).mean() > 0.95
    assert feeder.epoch == 3 or not ON_TENSORFLOW


def test_a_feeder_itself_is_refused():
    hint = "data adapter" if keras.__version__ < "3" else r"dataset\(mode\)"
    with pytest.raises((AttributeError, TypeError, ValueError), match=hint):
        linear().fit(DataFeeder(*numbered(4)), verbose=0)


def test_class_weights_per_output():
    labels = {"zebra": np.array([0, 1, 1, 1]), "ant": np.array([0, 0, 1, 0])}
    weights = np.array([1, 2, 3, 4])
    class_weight = {"zebra": {0: 5}, "ant": {1: 0.5}}
    feeder = DataFeeder(np.ones(4), labels, 2, sample_weight=weights, class_weight=class_weight)
    scores = {"zebra": np.array([0.9, 0.1]), "ant": np.array([0.3, 0.7])}
    inputs = feeder.keras_inputs()
    outputs = {
        key: keras.layers.Dense(2, None, False, keras.initializers.Constant(own), name=key)(inputs)
        for key, own in scores.items()
    }
    model = keras.Model(inputs, outputs)
    model.compile("sgd", dict.fromkeys(labels, "categorical_crossentropy"))
    [loss] = model.fit(feeder.dataset("train"), **QUIET).history["loss"]
    factors = {"zebra": [5, 1, 1, 1], "ant": [1, 1, 0.5, 1]}
    expected = sum(np.mean(-np.log(scores[k][labels[k]]) * weights * factors[k]) for k in labels)
    assert loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("steps", [3, 4])
@pytest.mark.parametrize("options", [{"n_classes": 2}, {}])
def test_row_weights_on_sequence_labels(steps, options):
    """With as many steps as rows, a weight on the wrong axis would go unnoticed."""
    y = np.zeros((3, steps), int)
    y[0] = 1
    feeder = DataFeeder(
        np.ones((3, steps, 1)), y, sample_weight=[10, 0, 0], one_hot=False, **options
    )
    scores = keras.initializers.Constant([0.8, 0.2])
    model = keras.Sequential([feeder.keras_inputs(), keras.layers.Dense(2, None, False, scores)])
    model.compile("sgd", "sparse_categorical_crossentropy")
    loss = model.evaluate(feeder.dataset("eval"), verbose=0)
    assert loss == pytest.approx(-np.log(0.2) * 10 / 3, rel=1e-5)


def test_awkward_column_names():
    names = ["b (mm)", "a/b", "a_b", "a b", 3, ("t", 1), "größe [m]", "_", ""]
    frame = pd.DataFrame({name: np.full(5, 2.0**at) for at, name in enumerate(names)})
    feeder = DataFeeder(frame, np.ones(5), by_column=True)
    inputs = feeder.keras_inputs()
    assert list(inputs) == list(map(str, names))
    joined = keras.layers.Concatenate()(list(inputs.values()))
    got = keras.Model(inputs, joined).predict(feeder.dataset("predict"), verbose=0)
    assert_same(got, frame.to_numpy("f4"))
    model = keras.Model(inputs, keras.layers.Dense(1)(joined))
    model.compile("adam", "mse")
    assert np.isfinite(model.fit(feeder.dataset("train"), **QUIET).history["loss"]).all()


def test_tuples_of_inputs():
    x, _ = numbered(5)
    feeder = DataFeeder((x, x + 1))
    inputs = feeder.keras_inputs()
    model = keras.Model(inputs, keras.layers.Subtract()(list(inputs)))
    assert (model.predict(feeder.dataset("predict"), verbose=0) == -1).all()


@pytest.mark.skipif(not ON_TENSORFLOW, reason="other back ends take a batch ahead, and drop it")
def test_a_second_fit_goes_on_at_the_next_row():
    feeder = StreamingDataFeeder((([0.0, 0], 0.0) for _ in itertools.count()), batch_size=2)
    model = linear()
    for _ in range(2):
        model.fit(feeder.dataset("train"), steps_per_epoch=3, epochs=2, **QUIET)
    assert flat([next(feeder.batches("train"))]) == [24, 25]


@pytest.mark.parametrize(
    ("rows", "labels", "n_samples", "message"),
    [
        (8, 8, 6, "n_samples"),
        (8, 8, 10, "n_samples"),
        (8, 9, None, "x ended"),
        (8, 9, 8, "x ended"),
    ],
)
def test_miscounts_fail_under_fit(rows, labels, n_samples, message):
    feeder = StreamingDataFeeder([[0.0, 0]] * rows, [0.0] * labels, None, 2, n_samples=n_samples)
    with pytest.raises((tf.errors.OpError, DataError), match=message):
        linear().fit(feeder.dataset("train"), **QUIET)


class Crash(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        if self.steps == 12:
            raise InterruptedError


def jitter(x, y, seed):
    return x + tf.random.stateless_normal(tf.shape(x), seed), y


@pytest.mark.parametrize("source", ["arrays", "dask", "rows"])
@pytest.mark.parametrize("steps", [None, 4])
def test_a_restored_run_ends_with_the_same_weights(source, steps, tmp_path):
    def train(*callbacks):
        feeder = Maker(source, tmp_path)(*numbered(18), batch_size=4, augment=jitter)
        dataset, model = feeder.dataset("train", epochs=None if steps else 1), linear()
        callbacks = [feeder.callback(), *callbacks]
        model.fit(dataset, epochs=5, steps_per_epoch=steps, callbacks=callbacks, **QUIET)
        assert feeder.epoch == (4 if steps else 5)
        return model.get_weights()

    def backup():
        return keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))

    with pytest.raises(InterruptedError):
        train(backup(), Crash())
    assert_same(train(backup()), train())


@pytest.mark.parametrize(("steps", "at_once"), [(None, 1), (None, 4), (6, 4)])
def test_initial_epoch(steps, at_once):
    def train(stretches):
        model = linear(steps_per_execution=at_once)
        for first, last in stretches:
            feeder = DataFeeder(*numbered(18), batch_size=4)
            fit = {"initial_epoch": first, "epochs": last, "callbacks": [feeder.callback()]}
            dataset = feeder.dataset("train", epochs=None if steps else 1)
            model.fit(dataset, steps_per_epoch=steps, **fit, **QUIET)
        return model.get_weights()

    assert_same(train([(0, 2), (2, 4)]), train([(0, 4)]))


@pytest.mark.parametrize(
    ("build", "fit", "expected"),
    [
        (lambda f: f.dataset("train", epochs=4), (2, 4, 2), [2, 3]),
        (lambda f: f.dataset("train").repeat(), (0, 3, 4), [0, 1, 2, 3, 4, 5]),
        (lambda f: f.dataset("train", epochs=None), (2, 6, 1), [1, 2]),
        (lambda f: f.dataset("train").repeat().prefetch(4), (1, 5, 2), [1, 2, 3, 4]),
    ],
)
@pytest.mark.skipif(not ON_TENSORFLOW, reason="the loss records through TensorFlow")
def test_the_callback_when_a_pass_is_not_one_keras_epoch(build, fit, expected):
    seen = []

    def loss(epochs, predicted):
        tf.numpy_function(lambda epochs: seen.append(epochs.min()) or 0, [epochs], tf.int64)
        return predicted

    feeder = DataFeeder(*numbered(4), batch_size=2, output_map=lambda y, epoch: y * 0 + epoch)
    fit = dict(zip(("initial_epoch", "epochs", "steps_per_epoch"), fit, strict=True))
    linear(loss=loss).fit(build(feeder), callbacks=[feeder.callback()], **fit, **QUIET)
    assert seen == np.repeat(expected, 2).tolist()


def test_a_resume_that_cannot_be_placed_is_refused():
    feeder = StreamingDataFeeder([([0.0, 0], 0.0)] * 8, batch_size=2)
    fit = {"initial_epoch": 1, "epochs": 2, "steps_per_epoch": 3, "callbacks": [feeder.callback()]}
    with pytest.raises(tf.errors.OpError, match="n_samples"):
        linear().fit(feeder.dataset("train", epochs=None), **fit, **QUIET)


def test_a_resume_on_a_shortened_dataset_is_refused():
    feeder = DataFeeder(*numbered(12), batch_size=2)
    fit = {"initial_epoch": 2, "epochs": 3, "callbacks": [feeder.callback()]}
    with pytest.raises(tf.errors.OpError, match=r"instead of repeat\(\) or take\(\)"):
        linear().fit(feeder.dataset("train").take(3), **fit, **QUIET)


@pytest.mark.skipif(keras.__version__ < "3", reason="Keras 2 cuts the last execution short")
def test_a_resume_on_a_repeated_dataset_that_keras_overruns_is_refused():
    feeder = DataFeeder(*numbered(10), batch_size=2)
    fit = {"initial_epoch": 1, "epochs": 2, "steps_per_epoch": 5, "callbacks": [feeder.callback()]}
    with pytest.raises(tf.errors.OpError, match="epochs=None"):
        linear(steps_per_execution=4).fit(feeder.dataset("train").repeat(), **fit, **QUIET)


@pytest.mark.skipif(keras.__version__ < "3", reason="keras.distribution came with Keras 3")
def test_a_distribution_among_processes():
    class FirstOfTwo(keras.distribution.DataParallel):
        num_processes = num_model_replicas = 2
        data_shard_id = 0

    model, feeder = linear(), DataFeeder(*numbered(10), batch_size=4)
    with FirstOfTwo(devices=["cpu:0"]).scope():
        with pytest.raises(ValueError, match="last_batch"):
            model.fit(feeder.dataset("train"), **QUIET)
        with pytest.raises(ValueError, match="auto_shard_dataset=False"):
            model.fit(feeder.shard(0, 2).dataset("train", last_batch="pad"), **QUIET)
        with pytest.raises(ValueError, match="random_state=None"):
            model.fit(
                DataFeeder(*numbered(8), batch_size=4, random_state=None).dataset("train"), **QUIET
            )
        if ON_TENSORFLOW:  # JAX would look for the other process.
            model.fit(feeder.dataset("train", last_batch="pad"), **QUIET)
            assert int(model.optimizer.iterations) == 3


def test_weights_that_keras_would_line_up_with_the_rows_are_refused():
    y = np.ones((3, 3))
    y[0, 1:] = np.nan
    feeder = DataFeeder(np.zeros((3, 3, 1)), y, ignore_label=np.nan)
    with pytest.raises(ValueError, match="a last axis of 1"):
        feeder.dataset("eval")
    mended = feeder.with_options(output_map=lambda y: y[..., None])
    model = keras.Sequential([mended.keras_inputs(), keras.layers.Dense(1, use_bias=False)])
    model.compile("sgd", "mse")
    assert model.evaluate(mended.dataset("eval"), verbose=0) == pytest.approx(7 / 9)
