"""The running `fit`, as far as Keras does not show it to a callback.

Keras has no public way to begin at a given epoch from a callback, nor to begin within one.
"""

from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from tffeed.out.tf.guards import callers
from tffeed.out.tf.keras.versions import KERAS_3, on_tensorflow


class Fit:
    def __init__(self, model: Any) -> None:
        given = callers.fit_of(model)
        self._model = model
        self._steps: Any = given.get("epoch_iterator")
        if not given or (KERAS_3 and not hasattr(self._steps, "_enumerate_iterator")):
            raise RuntimeError(
                "backup_dir works in Model.fit of Keras 2.15, and of Keras 3 from 3.7 on. In a "
                'loop of your own, save the step and resume with dataset("train", start_step=).'
            )
        self.data = given["x"]
        self.callbacks: list[Any] = given["callbacks"].callbacks

    def begin_at(self, epoch: int, step: int) -> None:
        """Keras then numbers the batches, and ends the epoch, as if it had run the earlier ones."""
        if not KERAS_3:
            self._model._training_state = SimpleNamespace(
                maybe_load_initial_counters_from_ckpt=lambda *_, **__: (epoch, step)
            )
            return

        def later_steps() -> Iterator[Any]:
            del self._steps._enumerate_iterator
            return (each for each in self._steps._enumerate_iterator() if each[0] >= step)

        self._model._initial_epoch, self._steps._enumerate_iterator = epoch, later_steps

    def has_begun(self) -> None:
        """The model's next fit must not begin there too."""
        setattr(self._model, "_initial_epoch" if KERAS_3 else "_training_state", None)

    def make_variables(self) -> None:
        """On TensorFlow, only a first step makes those of the optimizers and metrics."""
        if not on_tensorflow():
            return
        data = self.data
        if isinstance(data, tf.data.Dataset):
            data = self._model.distribute_strategy.experimental_distribute_dataset(data)
        with suppress(tf.errors.OutOfRangeError):  # Fewer batches than steps_per_execution.
            self._model.train_function(iter(data))
