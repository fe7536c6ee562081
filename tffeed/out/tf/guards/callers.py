"""Who is using a dataset right now.

Neither `Dataset.zip` nor Keras tells a dataset what it is given to, and some of those uses go
wrong in silence. The stack is the only place that shows them. It is only read.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import tensorflow as tf

from tffeed.out.tf.bridge import Dataset

_KERAS_LOOPS = ("fit", "evaluate", "predict")


def zipped() -> list[Dataset]:
    """The datasets that `Dataset.zip` is joining."""
    for frame in _upwards(sys._getframe()):
        if frame.f_code is tf.data.Dataset.zip.__code__:
            return list(tf.nest.flatten(frame.f_locals.get("datasets") or ()))
    return []


def keras_loop(dataset: Dataset) -> tuple[str, Any] | None:
    """The name of the Keras method that has this dataset as its data, and its model."""
    for frame in _upwards(sys._getframe()):
        if frame.f_code.co_name in _KERAS_LOOPS and frame.f_locals.get("x") is dataset:
            model = frame.f_locals.get("self")
            if isinstance(model, tf.keras.Model):
                return frame.f_code.co_name, model
    return None


def counting_fit(training: bool) -> Any:
    """What stands for the running fit, on any thread, if it was not told its steps."""
    for frame in _upwards(*sys._current_frames().values()):
        library = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_name == "fit" and library in ("keras", "tf_keras"):
            given = frame.f_locals
            steps = given.get("steps_per_epoch" if training else "validation_steps")
            is_fed = training or given.get("validation_data") is not None
            callbacks = given.get("callbacks")  # Each fit makes its own CallbackList.
            if steps is None and is_fed and hasattr(callbacks, "on_epoch_begin"):
                return callbacks
    return None


def fit_of(model: Any) -> dict[str, Any]:
    """The variables of the innermost `fit` that this model is in."""
    for frame in _upwards(sys._getframe()):
        if frame.f_code.co_name == "fit" and frame.f_locals.get("self") is model:
            return dict(frame.f_locals)
    return {}


def _upwards(*innermost: FrameType | None) -> Iterator[FrameType]:
    for frame in innermost:
        while frame:
            yield frame
            frame = frame.f_back
