"""Feeders and their callback in other processes, and as copies."""

import copy
import gc
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from support import assert_same, numbered

from tffeed import DataError, DataFeeder, StreamingDataFeeder, images, mix


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


def epoch_of(feeder):
    return [batch[:4] for batch in feeder.batches("train")]


def frame():
    return pd.DataFrame({"a": np.arange(12.0), "b": list("xyz") * 4, "y": np.arange(12) % 2})


@pytest.fixture(params=[through_pickle, copy.deepcopy])
def copied(request):
    return request.param


def test_a_copy_goes_on_where_the_feeder_is_and_counts_for_itself(make, copied):
    feeder = make(*numbered(18), n_classes=18, batch_size=4).shard(1, 2)
    epoch_of(feeder)
    other = copied(feeder)
    assert type(other) is type(feeder)
    got = epoch_of(other)
    assert (feeder.epoch, other.epoch) == (1, 2)
    assert_same(got, epoch_of(feeder))


def prepared():
    return DataFeeder(frame(), target="y", prepare="auto", batch_size=2)


def pictures(**options):
    return DataFeeder(list(range(9)), read=lambda n, rng: rng.random((4, 4, 3)) + n, **options)


KINDS = {
    "hooks": lambda: DataFeeder(*numbered(9), input_map=lambda x: x + 1),
    "read": lambda: pictures(augment=images.Augment(rotate=20)),
    "executor": lambda: pictures(workers=ThreadPoolExecutor(2)),
    "learnt": lambda: prepared().split(0.5, 0.5)[1],
    "learnt on a cache": lambda: prepared().cache().split(0.5, 0.5)[1],
    "cache with options": lambda: DataFeeder(*numbered(9), 9).cache().with_options(one_hot=False),
    "windows": lambda: DataFeeder(*numbered(20)).windows(3).split(0.5, 0.5, ordered=True)[1],
    "sampler": lambda: DataFeeder(*numbered(9), sampler=lambda rng: rng.choice(9, 6)),
    "mix": lambda: mix([pictures(), DataFeeder(np.ones((5, 4, 4, 3))).cache()], [1, 3]),
    "with_data": lambda: DataFeeder(frame(), target="b", n_classes=3).with_data(frame()[:2]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_derived_feeders(kind, copied):
    feeder = KINDS[kind]()
    assert_same(epoch_of(copied(feeder)), epoch_of(feeder))


def test_files_travel_by_their_path(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((4000, 30)))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for feeder in (DataFeeder(mapped[::-2, 3:]), DataFeeder(np.array(mapped)).cache()):
        assert len(pickle.dumps(feeder)) < 10_000
        assert_same(through_pickle(feeder).to_numpy(), feeder.to_numpy())
    private = np.load(tmp_path / "x.npy", mmap_mode="c")
    private[:] = 7
    assert (through_pickle(DataFeeder(private)).to_numpy().x == 7).all()


def test_a_temporary_cache_stays_the_originals(copied):
    feeder = DataFeeder(*numbered(9)).cache()
    path, pickled, kept = feeder.path, pickle.dumps(feeder), copied(feeder)
    assert copied(feeder).path == path
    gc.collect()
    assert path.exists()
    del feeder
    gc.collect()
    assert not kept.path.exists()
    with pytest.raises(FileNotFoundError, match="lasts as long as the feeder"):
        pickle.loads(pickled)


def test_an_overwritten_cache_is_refused(tmp_path):
    pickled = pickle.dumps(DataFeeder(np.zeros(9)).cache(tmp_path))
    DataFeeder(np.ones(9)).cache(tmp_path, overwrite=True)
    with pytest.raises(DataError, match="overwritten"):
        pickle.loads(pickled)


def test_a_one_shot_stream_says_why_not(copied):
    with pytest.raises(TypeError, match="only once.*Pass a function"):
        copied(StreamingDataFeeder(iter(np.zeros((4, 2)))))


def test_spawned_processes_and_joblib():
    feeders = [pictures(workers=1), prepared().cache().learn()]
    expected = [feeder.to_numpy() for feeder in feeders]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(list(pool.map(DataFeeder.to_numpy, feeders[1:])), expected[1:])
    jobs = map(joblib.delayed(DataFeeder.to_numpy), feeders)
    assert_same(joblib.Parallel(2)(jobs), expected)


def linear(hp=None):
    import keras

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(hp.Choice("rate", [1e-4, 1e-5]) if hp else 1e-4), "mse")
    return model


@pytest.mark.parametrize("backed_up", [False, True])
def test_copies_of_the_callback(backed_up, tmp_path):
    def fit(feeder, callback, first):
        options = {"initial_epoch": first, "epochs": first + 1, "shuffle": False, "verbose": 0}
        model.fit(feeder.dataset("train"), callbacks=[callback], **options)

    feeder, model = DataFeeder(*numbered(8)), linear()
    callback = feeder.callback(tmp_path if backed_up else None)
    fit(feeder, callback, 1)
    fit(feeder, copy.deepcopy(callback), 4)
    fit(*(pair := through_pickle((feeder, callback))), 7)
    assert (feeder.epoch, pair[0].epoch) == (5, 8)


def test_keras_tuner(tmp_path):
    pytest.importorskip("tensorboard")  # KerasTuner needs it, and does not say so.
    keras_tuner = pytest.importorskip("keras_tuner")
    feeder = DataFeeder(*numbered(8))
    tuner = keras_tuner.GridSearch(linear, "loss", directory=tmp_path)
    callbacks = [feeder.callback(tmp_path / "backup", 1)]
    tuner.search(feeder.dataset("train"), epochs=2, callbacks=callbacks, shuffle=False, verbose=0)
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 2
    assert feeder.epoch == 2  # Each trial saw the same two.
