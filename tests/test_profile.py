"""Pipelines in which one stage sleeps, and so is the slow one on any machine."""

import time

import keras
import numpy as np
import pytest
from support import assert_same, numbered

from tffeed import DataFeeder, StreamingDataFeeder, images, mix, numpy_hook

X, Y = numbered(64)


def slowly(value):
    time.sleep(0.005)
    return value


def very_slowly(value):
    """For stages that run once a batch, beside all that a batch costs on a busy machine."""
    time.sleep(0.05)
    return value


def network(*layers):
    hidden = [*layers, keras.layers.BatchNormalization(), keras.layers.Dropout(0.1)]
    model = keras.Sequential([keras.Input((2,)), *hidden, keras.layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    return model


def slow_source():
    return StreamingDataFeeder(lambda: map(slowly, zip(X, Y, strict=True)), batch_size=8)


SLOW = {
    "source": (slow_source, "cache()"),
    "read": (lambda: DataFeeder(X, Y, batch_size=8, read=slowly), "workers="),
    "order": (lambda: DataFeeder(X, Y, 0, 64, sampler=lambda: very_slowly(Y)), "sampler"),
    "hooks": (lambda: DataFeeder(X, Y, input_map=numpy_hook(very_slowly)), "to read"),
    "augment": (
        lambda: DataFeeder(np.ones((8, 600, 600, 1), np.uint8), augment=images.Augment(rotate=9)),
        "smaller images",
    ),
}


@pytest.mark.parametrize("stage", SLOW)
def test_the_slow_stage_is_found(stage):
    make, advice = SLOW[stage]
    feeder = make()
    feeder.epoch = 3
    profile = feeder.profile(seconds=0.4)
    assert max(profile.stages, key=profile.stages.get) == profile.bottleneck == stage
    assert sum(profile.stages.values()) == pytest.approx(1)
    assert advice in profile.advice
    assert (profile.waiting, feeder.epoch) == (None, 3)
    for shown in (repr(profile), profile._repr_html_()):
        assert all(text in shown for text in (stage, "bottleneck", advice, "rows a second"))


def test_the_stages_of_a_mix_with_prepared_columns():
    table = DataFeeder(np.ones((50_000, 64)), prepare="auto", batch_size=512).cache().learn()
    assert mix([table, table]).profile(seconds=0.3).stages["prepare"] > 0


@pytest.mark.parametrize("mode", ["train", "eval", "predict"])
def test_a_model_that_waits_stays_as_it_was(mode):
    def trained(profiled):
        keras.utils.set_random_seed(0)
        model = network()
        if profiled:
            profile = slow_source().profile(model, mode=mode, seconds=0.3)
            assert (profile.bottleneck, profile.waiting > 0.5) == ("source", True)
            assert 0 < profile.rows_per_second < 400
        logs = model.fit(DataFeeder(X, Y).dataset("train"), shuffle=False, verbose=0).history
        return model.get_weights(), logs

    assert_same(trained(True), trained(False))


def test_a_feeder_that_keeps_up():
    model = network(*(keras.layers.Dense(1024) for _ in range(3)))
    profile = DataFeeder(*numbered(100_000), batch_size=64).profile(model, seconds=0.6)
    assert profile.bottleneck == "model"
    assert "nothing to change" in profile.advice


def test_refusals():
    feeder, unbuilt = DataFeeder(X, Y), keras.Sequential([keras.layers.Dense(1)])
    with pytest.raises(ValueError, match="compiled"):
        feeder.profile(unbuilt)
    unbuilt.compile("sgd", "mse")
    with pytest.raises(ValueError, match="would build"):
        feeder.profile(unbuilt)
    with pytest.raises(TypeError, match="Keras model"):
        feeder.profile("train")
    with pytest.raises(ValueError, match="positive"):
        feeder.profile(seconds=0)
    with pytest.raises(ValueError, match="one-shot"):
        StreamingDataFeeder(iter(X)).profile()
