"""Every loss that Keras computes from a dataset is the one computed by hand, or is refused."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import assert_dataset_equals_batches

from tffeed import DataFeeder

STEPS, CLASSES, IGNORED = 3, 3, 9
BY_HAND = {
    "mse": lambda y, p: (y - p[:, 0]) ** 2,
    "mae": lambda y, p: abs(y - p[:, 0]),
    "binary_crossentropy": lambda y, p: -np.log(np.where(y, p[:, 0], 1 - p[:, 0])),
    "categorical_crossentropy": lambda y, p: -np.log(p[np.arange(len(y)), y]),
    "sparse_categorical_crossentropy": lambda y, p: -np.log(p[np.arange(len(y)), y]),
}
SIZES = [(6, STEPS), (2, 1), (7, 4), (4, 2)]  # Rows, and batch size.
FORMS = list(
    itertools.product(
        ["int", "float"], [False, True], ["row", "position", None], ["whole", "ignored", "padded"]
    )
)


def echo(loss, shape):
    """A model that predicts its input."""
    given = keras.Input(shape)
    model = keras.Model(given, keras.layers.Identity()(given))
    model.compile("sgd", loss, run_eagerly=True)
    return model


def case(rng, loss, rows, batch_size, dtype, last_axis, weighing, gaps):
    """A feeder, and its loss by hand: each batch's mean, with padding and ignored labels as 0."""
    classes = CLASSES if "categorical" in loss else 2
    lengths = rng.integers(1, STEPS + 1, rows) if gaps == "padded" else np.full(rows, STEPS)
    lengths[::batch_size] = STEPS
    p = rng.dirichlet(np.full(classes, 5), (rows, STEPS))[..., : CLASSES if classes > 2 else 1]
    y = rng.integers(0, classes, (rows, STEPS))
    weights = rng.uniform(0.1, 5, (rows, STEPS if weighing == "position" else 1))
    counted = np.arange(STEPS) < lengths[:, None]
    if gaps == "ignored":
        counted = rng.random(y.shape) < 0.7
    losses = BY_HAND[loss](y.ravel(), p.reshape(y.size, -1)).reshape(y.shape)
    expected = (losses * counted * (weights if weighing else 1)).mean()

    def cut(array):
        return (
            [row[:n] for row, n in zip(array, lengths, strict=True)] if gaps == "padded" else array
        )

    options = {"batch_size": batch_size}
    if weighing:
        options["sample_weight"] = cut(weights) if weighing == "position" else weights[:, 0]
    if gaps == "ignored":
        y, options["ignore_label"] = np.where(counted, y, IGNORED), IGNORED
    if gaps == "padded":
        options["pad_value"] = {"x": 0.5, "y": 0}
    if loss == "categorical_crossentropy":
        options["n_classes"] = CLASSES
    elif last_axis:
        options["output_map"] = lambda y: y[..., None]
    return DataFeeder(cut(p), cut(y.astype(dtype)), **options), expected


@pytest.mark.parametrize("loss", BY_HAND)
def test_every_loss_is_right_or_refused(loss):
    rng = np.random.default_rng(0)
    model = echo(loss, (None, CLASSES if "categorical" in loss else 1))
    for form, (rows, batch_size) in zip(FORMS, itertools.cycle([SIZES[0], *SIZES])):
        dtype, last_axis, *_ = form
        feeder, expected = case(rng, loss, rows, batch_size, *form)
        try:
            got = model.evaluate(feeder.dataset("eval"), verbose=0)
        except ValueError as error:
            is_ids = "categorical" in loss and dtype == "int"
            if "line the weights up" in str(error) and not (last_axis or is_ids):
                continue
            raise
        assert got == pytest.approx(expected, rel=1e-4), (form, rows, batch_size)


@pytest.mark.parametrize("loss", ["mse", keras.losses.BinaryCrossentropy()])
def test_fit_judges_the_dataset_that_it_is_given(loss):
    y = np.array([[1, IGNORED, 0]] * 3)
    feeder = DataFeeder(np.full((3, 3, 1), 0.5), {"a": y}, ignore_label=IGNORED)
    given = keras.Input((3, 1))
    model = keras.Model(given, {"a": keras.layers.Identity(name="a")(given)})
    model.compile("sgd", {"a": loss})
    with pytest.raises(ValueError, match="a last axis of 1"):
        model.fit(feeder.dataset("train").prefetch(1), shuffle=False, verbose=0)


def squares(y, p):
    return tf.square(tf.cast(y, p.dtype) - p)


class OfRows(keras.losses.Loss):
    def call(self, y, p):
        return tf.reduce_mean(squares(y, p[..., 0]), 1)


@pytest.mark.parametrize("batch_size", [2, 3])
def test_a_loss_of_ones_own_is_right_or_refused(batch_size):
    y = np.array([[1, IGNORED, 0], [IGNORED, IGNORED, 3], [2, 2, 2]] * 2)
    feeder = DataFeeder(np.ones((6, 3, 1)), y, batch_size=batch_size, ignore_label=IGNORED)
    dataset, expected = feeder.dataset("eval"), ((y - 1) ** 2 * (y != IGNORED)).mean()
    model = echo(squares, (3, 1))
    assert model.evaluate(dataset, verbose=0) == pytest.approx(expected)
    for loss in OfRows(), lambda y, p: tf.reduce_mean(squares(y, p), -1):
        model.compile("sgd", loss)
        with pytest.raises(ValueError, match="keepdims=True"):
            model.evaluate(dataset, verbose=0)


def test_a_model_output_without_the_last_axis_is_refused():
    y = np.array([[1, IGNORED, 0]] * 3)
    feeder = DataFeeder(np.ones((3, 3)), y, ignore_label=IGNORED, output_map=lambda y: y[..., None])
    with pytest.raises(ValueError, match="model's output a last axis of 1"):
        echo("mse", (3,)).evaluate(feeder.dataset("eval"), verbose=0)


def test_row_weights_follow_labels_that_a_hook_makes_images():
    x, weights = np.random.default_rng(0).random((3, 3, 3, 2)), np.array([1, 0, 5])
    feeder = DataFeeder(
        x,
        np.zeros(3),
        sample_weight=weights,
        output_map=lambda y: y[:, None, None, None] * tf.ones((3, 3, 2)),
    )
    got = echo("mse", (3, 3, 2)).evaluate(feeder.dataset("eval"), verbose=0)
    assert got == pytest.approx(((x**2).mean((1, 2, 3)) * weights).mean(), rel=1e-5)
    assert_dataset_equals_batches(feeder)


@pytest.mark.skipif(not hasattr(keras.losses, "Dice"), reason="Keras 2 has none.")
def test_a_loss_over_the_whole_batch_cannot_ignore_labels():
    x, y = np.full((4, 3, 2), 0.5), np.array([[1, IGNORED, 0]] * 4)
    model = echo(keras.losses.Dice(), (3, 2))
    with pytest.raises(ValueError, match="one number for the whole batch"):
        model.evaluate(DataFeeder(x, y, 2, ignore_label=IGNORED).dataset("eval"), verbose=0)
    assert model.evaluate(DataFeeder(x, y % 2, 2).dataset("eval"), verbose=0) == pytest.approx(0.5)


class Unseen(keras.Model):
    def call(self, x):
        return x


@pytest.mark.parametrize("label_axes", [(), (1,)])
@pytest.mark.parametrize("output", ["column", "vector", "unseen column"])
def test_one_number_a_row_is_weighed_rightly_or_refused(output, label_axes):
    x, weights = np.arange(4.0)[:, None], np.array([1.0, 0, 2, 0])
    feeder = DataFeeder(x, np.zeros((4, *label_axes)), sample_weight=weights)
    given = keras.Input((1,))
    shaped = keras.layers.Reshape(() if output == "vector" else (1,))(given)
    model = Unseen() if output == "unseen column" else keras.Model(given, shaped)
    model.compile("sgd", "mse")
    if output == "vector" and keras.__version__.startswith("2."):
        with pytest.raises(tf.errors.InvalidArgumentError, match="squeeze"):
            model.evaluate(feeder.dataset("eval"), verbose=0)
    elif (output, label_axes) == ("vector", ()):
        with pytest.raises(ValueError, match="whole batch.*a last axis of 1"):
            model.evaluate(feeder.dataset("eval"), verbose=0)
        assert model.evaluate(x, np.zeros(4), sample_weight=weights, verbose=0) != 2
    else:
        assert model.evaluate(feeder.dataset("eval"), verbose=0) == pytest.approx(2)
