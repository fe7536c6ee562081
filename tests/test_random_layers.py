"""Keras's random layers draw from the hook's seed. These also run on Keras 2 and on JAX."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import assert_same

from tffeed import DataFeeder, per_row

IMAGES = np.random.default_rng(0).uniform(size=(1, 6, 6, 3)).astype(np.float32).repeat(24, 0)


def turn():
    return keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.5)])


def in_function():
    layer = layers.RandomRotation(0.5)
    return lambda x, y: (layer(x, training=True), y)


def in_branch():
    layer = layers.RandomRotation(0.5)
    return lambda x: tf.cond(tf.size(x) > 0, lambda: layer(x, training=True), lambda: x)


def rows_in_function():
    layer = layers.RandomRotation(0.5)
    return per_row(lambda x: layer(x, training=True))


def compiled():
    return tf.function(in_function())


def calls_compiled():
    inner = tf.function(turn())
    outer = tf.function(lambda x: inner(x, training=True) if tf.size(x) > 0 else x)
    return lambda x: outer(x)


HOOKS = {
    "layers": turn,
    "in a function": in_function,
    "in a branch": in_branch,
    "by row": lambda: per_row(layers.RandomRotation(0.5)),
    "by row, in a function": rows_in_function,
}
if keras.backend.backend() == "tensorflow":  # Elsewhere, only data layers run in a dataset.
    HOOKS |= {"a tf.function": compiled, "calling a tf.function": calls_compiled}
    HOOKS["noise"] = lambda: keras.Sequential([layers.GaussianNoise(1), layers.Dropout(0.1)])
if hasattr(layers, "MixUp"):
    HOOKS["mixed"] = lambda: layers.Pipeline([layers.RandomRotation(0.5), layers.MixUp(5.0)])


def feeder(hook, **options):
    return DataFeeder(IMAGES, np.arange(24) % 2, 2, 4, augment=hook, **options)


def run(feeder, **request):
    return [batch.x for batch in feeder.batches("train", **request)]


@pytest.mark.parametrize("name", HOOKS)
def test_draws_repeat_across_runs_and_resumes(name):
    first = feeder(HOOKS[name]())
    whole = run(first, epochs=2)
    assert len({row.tobytes() for batch in whole for row in batch}) == 48
    assert_same(run(feeder(HOOKS[name]()), epochs=2, start_step=3), whole[3:])
    assert_same(run(first, start_step=7), whole[7:])


def test_other_seeds_and_shards_draw_anew():
    own = feeder(layers.RandomRotation(0.5))
    others = [own, own.with_options(random_state=1), own.shard(1, 2)]
    others.append(feeder(layers.RandomRotation(0.5, seed=1)))
    assert len({run(other)[0].tobytes() for other in others}) == 4


@pytest.mark.parametrize(("seed", "alike"), [(7, True), (None, False)])
def test_two_layers_draw_alike_only_if_they_were_given_one_seed(seed, alike):
    one, other = (layers.RandomRotation(0.5, seed=seed) for _ in range(2))
    pair = feeder(lambda x: (one(x, training=True), other(x, training=True)))
    assert all(np.array_equal(*x) == alike for x in run(pair))


def test_layers_keep_their_own_state_outside_hooks_and_in_loops():
    layer = layers.RandomRotation(0.5)
    looped = feeder(lambda x: tf.map_fn(lambda row: layer(row, training=True), x))
    if keras.backend.backend() == "tensorflow":
        assert len({row.tobytes() for row in run(looped)[0]}) == 4
    run(feeder(layer))
    assert not np.array_equal(*(layer(IMAGES, training=True) for _ in range(2)))
