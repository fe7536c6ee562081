"""The callback that keeps a feeder's epochs in step with those of a fit."""

from typing import Any

import tensorflow as tf

from tffeed.order.epochs import EpochCounter, Loop
from tffeed.out.tf.keras.versions import KERAS_3


class FollowEpochs(tf.keras.callbacks.Callback):  # type: ignore[misc]
    """Makes a fit's first training pass begin where Keras's own epoch count says."""

    def __init__(self, counter: EpochCounter) -> None:
        super().__init__()
        self._counter, self._starting = counter, True
        self._settings: tuple[Any, ...] = (counter,)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the model and the fit, which Keras hands over anew."""
        return type(self), self._settings

    def __deepcopy__(self, memo: Any) -> "FollowEpochs":
        """KerasTuner copies the callbacks for each trial, but not the data."""
        return type(self)(*self._settings)

    def loop(self, epoch: int) -> Loop:
        # Keras 3 runs an epoch's last execution in full. Keras 2 cuts it short.
        at_once = self.model.steps_per_execution if KERAS_3 else 1
        return Loop(epoch, (self.params or {}).get("steps"), at_once)

    def on_train_begin(self, logs: Any = None) -> None:
        self._starting = True

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._starting:
            self._counter.follow(self.loop(epoch))
        self._starting = False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._counter.finish(epoch)
