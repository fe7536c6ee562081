"""The symbolic inputs that a model for a feeder starts from."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tffeed.core.keys import KeyPath, rebuild
from tffeed.encode.outputs import Slot


def inputs(slots: Sequence[Slot]) -> Any:
    """A `keras.Input` for each leaf of x, from its dtype and shape."""
    specs = {slot.path: slot for slot in slots if slot.path[0] == "x"}
    made: dict[KeyPath, Any] = {}
    used = {str(path[-1]) for path in specs}
    for path, spec in specs.items():
        wanted = "_".join(
            map(str, path[1:] if len(path) > 1 and isinstance(path[1], str) else path)
        )
        name = wanted.replace("/", "_") or "x"  # Keras forbids the slash.
        while (name in used and name != path[-1]) or name in (own.name for own in made.values()):
            name += "_"
        dtype = "string" if spec.dtype.hasobject else spec.dtype.name
        made[path] = tf.keras.Input(spec.shape, dtype=dtype, name=name)
    return rebuild(made, "x")
