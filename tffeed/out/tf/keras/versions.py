"""Which Keras this is, and what it runs on."""

from typing import Any

import tensorflow as tf

KERAS_3 = hasattr(tf.keras, "ops")


def on_tensorflow() -> bool:
    return bool(tf.keras.backend.backend() == "tensorflow")


def distribution_over_processes() -> Any:
    """The `keras.distribution` in force, if it spans several processes."""
    distribution = tf.keras.distribution.distribution() if KERAS_3 else None
    return distribution if getattr(distribution, "num_processes", 1) > 1 else None
