"""Short fits that are stopped and resumed, for the tests and for `make soak`.

As a program it is such a fit, which is killed while it writes its eighth backup into a folder.
"""

import os
import signal
import sys
from pathlib import Path

import keras
import numpy as np

from tffeed import DataFeeder

ROWS, BATCH, EPOCHS = 18, 4, 3
CASES = {
    "plain": {},
    "steps_per_epoch": {"epochs": None, "steps": 7},
    "steps_per_execution": {"at_once": 2},
    "both": {"epochs": None, "steps": 7, "at_once": 3},
    "repeat": {"repeat": True, "steps": 5},
    "two epochs in one": {"epochs": 2, "at_once": 3},
    "validation": {"validation": True},
    "layers": {"layers": True},
    "all": {"validation": True, "layers": True, "at_once": 2},
    "all, endless": {"validation": True, "layers": True, "at_once": 3, "epochs": None, "steps": 7},
}


class Steps(keras.callbacks.Callback):
    """Notes each execution's epoch and last batch, and calls `after` with their count."""

    def __init__(self, after=lambda count: None):
        super().__init__()
        self.seen, self._after = [], after

    def on_epoch_begin(self, epoch, logs=None):
        self._epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        self.seen.append((self._epoch, batch))
        self._after(len(self.seen))


def images(layers=False, **options):
    x = np.random.default_rng(0).normal(size=(ROWS, 4, 4, 1)).astype(np.float32)
    if layers:
        turn = [keras.layers.RandomFlip(), keras.layers.RandomRotation(0.3)]
        options["augment"] = keras.Sequential(turn)
    return DataFeeder(x, np.arange(ROWS) % 3, 3, **{"batch_size": BATCH} | options)


def network(at_once=1, width=4):
    """With state of every kind: moving means, a random layer, an optimizer's and metrics'."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    hidden = [
        layers.Flatten(),
        layers.Dense(width),
        layers.BatchNormalization(),
        layers.Dropout(0.3),
    ]
    model = keras.Sequential([keras.Input((4, 4, 1)), *hidden, layers.Dense(3, "softmax")])
    model.compile(
        "adam", "categorical_crossentropy", metrics=["accuracy"], steps_per_execution=at_once
    )
    return model


def fit(folder, case, steps, save_freq=1, model=None):
    """The last weights, and the logs of the last epoch."""
    how = CASES[case]
    feeder, model = images(how.get("layers")), model or network(how.get("at_once", 1))
    dataset = feeder.dataset("train", epochs=how.get("epochs", 1))
    callbacks = [feeder.callback(folder, save_freq), steps]
    if how.get("validation"):  # Both change the rate, from what they or the optimizer remember.
        callbacks += [
            keras.callbacks.ReduceLROnPlateau(min_delta=10, patience=1),
            keras.callbacks.LearningRateScheduler(lambda epoch, rate: float(rate) * 0.9),
        ]
    history = model.fit(
        dataset.repeat() if how.get("repeat") else dataset,
        epochs=EPOCHS,
        steps_per_epoch=how.get("steps"),
        validation_data=feeder.dataset("eval") if how.get("validation") else None,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    )
    return model.get_weights(), {name: own[-1] for name, own in history.history.items()}


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fit_and_die(folder, case, place, writing=False):
    """Dies after the execution that ends on an (epoch, batch), or else within the next backup."""

    def half_written(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
        kill()

    def after(count):
        if steps.seen[-1] == place and not writing:
            kill()
        elif steps.seen[-1] == place:
            os.fsync = half_written

    fit(folder, case, steps := Steps(after))


if __name__ == "__main__":
    fit_and_die(Path(sys.argv[1]), "plain", (1, 1), writing=True)
