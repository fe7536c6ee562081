"""Backups within a fit. These also run on Keras 2, and on Keras 3's JAX back end."""

import shutil
import signal
import subprocess
import sys

import keras
import numpy as np
import pytest
import resuming
from resuming import Steps, fit, images, network
from support import Maker, assert_same, numbered

from tffeed import DataFeeder, StreamingDataFeeder, mix
from tffeed.images import Augment
from tffeed.prepare import Number

QUIET = {"verbose": 0, "shuffle": False}


def stop_after(count):
    def after(done):
        if done == count:
            raise InterruptedError

    return Steps(after)


def linear(width=2, dtype=None):
    dense = keras.layers.Dense(1, None, True, keras.initializers.Constant(0.1), dtype=dtype)
    model = keras.Sequential([keras.Input((width,)), dense])
    model.compile(keras.optimizers.SGD(1e-3), "mse")
    return model


def train(feeder, folder, *callbacks, model=None, save_freq=1, data=None, **options):
    model, callbacks = model or linear(), [feeder.callback(folder, save_freq), *callbacks]
    data = feeder.dataset("train") if data is None else data
    model.fit(data, **{"epochs": 3, "callbacks": callbacks} | QUIET | options)
    return model.get_weights()


@pytest.fixture(scope="module")
def model():
    return linear()


@pytest.mark.parametrize("case", ["both", "repeat", "two epochs in one", "all"])
def test_a_fit_goes_on_at_the_next_batch(case, tmp_path):
    def keep(count):  # What a kill at this moment would leave.
        shutil.copytree(tmp_path / "backup", tmp_path / str(count))

    whole, model = Steps(keep), network(resuming.CASES[case].get("at_once", 1))
    expected = fit(tmp_path / "backup", case, whole, model=model)
    assert not (tmp_path / "backup").exists()
    for count in (1, len(whole.seen) // 2 + 1):
        rest = Steps()
        assert_same(fit(tmp_path / str(count), case, rest, model=model), expected)
        assert rest.seen == whole.seen[count:]


def test_a_process_that_is_killed_while_it_writes_a_backup(tmp_path):
    command = [sys.executable, resuming.__file__, tmp_path]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert (tmp_path / "backup.partial").exists()
    (tmp_path / "notes.txt").touch()
    rest = Steps()
    assert_same(fit(tmp_path, "plain", rest), fit(tmp_path, "plain", Steps()))
    assert len(rest.seen) == 15 - 7
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_every_source(make, model, tmp_path):
    def run(*callbacks):
        model.set_weights([np.ones((2, 1)), np.ones(1)])
        feeder = make(*numbered(18), batch_size=4, last_batch="pad")
        return train(feeder, tmp_path / "backup", *callbacks, model=model, save_freq=2)

    with pytest.raises(InterruptedError):
        run(stop_after(9))
    assert_same(run(rest := Steps()), run())
    assert rest.seen[0] == (1, 3)


def test_backups_by_epoch_need_no_length_and_keep_what_callbacks_remember(tmp_path):
    def run(*callbacks):
        feeder = Maker("rows", tmp_path)(*numbered(18), batch_size=4, n_samples=None)
        early = keras.callbacks.EarlyStopping("loss", 1e9, 3, restore_best_weights=True)
        return train(feeder, tmp_path / "backup", early, *callbacks, save_freq="epoch", epochs=9)

    with pytest.raises(InterruptedError):
        run(stop_after(12))
    assert_same(run(rest := Steps()), run())
    assert (rest.seen[0], rest.seen[-1]) == ((2, 0), (3, 4))


def test_a_model_that_is_not_built_yet_and_its_next_fit(tmp_path):
    def run(*callbacks):
        ones = keras.initializers.Constant(0.1)
        model = keras.Sequential([keras.layers.Dense(1, None, True, ones, dtype="bfloat16")])
        model.compile("sgd", "mae")
        train(DataFeeder(*numbered(8), batch_size=4), tmp_path, *callbacks, model=model)
        return model

    with pytest.raises(InterruptedError):
        run(stop_after(3))
    model = run()
    assert_same(*([w.astype(float) for w in own.get_weights()] for own in (model, run())))
    assert model.fit(*numbered(8), epochs=2, verbose=0).epoch == [0, 1]


def scaled(factor):
    return lambda x: x * factor


def test_a_backup_of_something_else_is_refused(model, tmp_path):
    x, y = numbered(1000)
    feeder = DataFeeder(x, y, batch_size=100, input_map=scaled(0))
    with pytest.raises(InterruptedError):
        train(feeder, tmp_path, stop_after(2), model=model)
    changed = x.copy()
    changed[567, 1] += 1
    others = [
        ("data", feeder.with_data(changed, y)),
        ("data", feeder.subset(np.arange(999))),
        ("random_state", feeder.with_options(random_state=1)),
        ("shuffle", feeder.with_options(shuffle=False)),
        ("batch_size", feeder.with_options(batch_size=101)),
        ("input_map", feeder.with_options(input_map=scaled(2))),
        ("input_map", feeder.with_options(input_map=lambda x: x * 0 + 1)),
        ("augment", feeder.with_options(augment=abs)),
        ("shard", feeder.shard(0, 2)),
    ]
    for name, other in others:
        with pytest.raises(ValueError, match=f"a run with other .*{name}"):
            train(other, tmp_path, model=model)
    with pytest.raises(ValueError, match="other steps_per_epoch"):
        train(feeder, tmp_path, model=model, steps_per_epoch=3)
    with pytest.raises(ValueError, match="another model"):
        wider = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3), keras.layers.Dense(1)])
        wider.compile("sgd", "mse")
        train(feeder, tmp_path, model=wider)
    (tmp_path / "fingerprint.json").unlink()
    with pytest.raises(InterruptedError):
        train(others[0][1], tmp_path, rest := stop_after(1), model=model)
    assert rest.seen == [(0, 2)]
    (tmp_path / "backup.npz").write_bytes((tmp_path / "backup.npz").read_bytes()[:-99])
    with pytest.raises(ValueError, match="damaged"):
        train(others[0][1], tmp_path, model=model)


def noisy(row, rng):
    return row + rng.normal(size=row.shape)


def mixed(weights=(1, 2), read=noisy, rotate=9, scale="standard", order=np.roll):
    x, y = np.arange(192.0).reshape(12, 4, 4, 1) / 99, np.arange(12) % 3
    if weights:
        parts = [DataFeeder(x, y, 3, read=read), DataFeeder(-x, y, 3)]
        return mix(parts, weights, batch_size=4, augment=Augment(rotate=rotate))
    sampler = lambda epoch: order(np.arange(12), epoch)  # noqa: E731
    return DataFeeder(x, y, 3, 2, prepare={"x": Number(scale)}, sampler=sampler).learn()


@pytest.mark.parametrize(
    ("own", "others"),
    [
        ({}, {"weights": (2, 1), "read": lambda row: row, "rotate": 10}),
        ({"weights": None}, {"scale": "minmax", "order": lambda rows, epoch: rows}),
    ],
)
def test_mixes_reading_augmentation_samplers_and_prepare(own, others, tmp_path):
    model = network()
    with pytest.raises(InterruptedError):
        train(mixed(**own), tmp_path, stop_after(8), model=model)
    for name, value in others.items():
        with pytest.raises(ValueError, match="belongs to a run with other"):
            train(mixed(**own | {name: value}), tmp_path, model=model)
    resumed = train(mixed(**own), tmp_path, model=model)
    assert_same(resumed, train(mixed(**own), tmp_path, model=network()))


def test_what_could_not_be_resumed_is_refused_at_the_start(model, tmp_path):
    feeder, rows = DataFeeder(*numbered(12), batch_size=2), [([0.0, 0], 0.0)] * 8
    for refused, arguments, message in [
        (StreamingDataFeeder(iter(rows)), [tmp_path], "one-shot"),
        (StreamingDataFeeder(rows), [tmp_path, 5], "n_samples"),
        (images(random_state=None), [tmp_path], "random_state a number"),
        (feeder, [None, 5], "backup_dir too"),
        (feeder, [tmp_path, 0], "at least 1"),
        (feeder, [tmp_path, "batch"], "epoch"),
        (feeder, [""], "path of a local"),
    ]:
        with pytest.raises(ValueError, match=message):
            refused.callback(*arguments)
    other = feeder.with_options().dataset("train")
    for data in (other, feeder.dataset("train", start_step=1), feeder.to_numpy().x):
        labels = {"y": np.zeros(12)} if isinstance(data, np.ndarray) else {}
        with pytest.raises(ValueError, match="that very feeder"):
            train(feeder, tmp_path, model=model, data=data, **labels)
    with pytest.raises(Exception, match=r"instead of repeat\(\) or take\(\)"):
        train(feeder, tmp_path, model=model, data=feeder.dataset("train").take(3))
    with pytest.raises(ValueError, match="takes the place of BackupAndRestore"):
        train(feeder, tmp_path, keras.callbacks.BackupAndRestore(str(tmp_path / "b")), model=model)
