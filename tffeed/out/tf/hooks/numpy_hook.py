"""The graph side of `numpy_hook`: learn shapes from a real call, and hold later calls to them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tffeed.core.keys import map_leaves
from tffeed.out.tf.graphs import unconverted
from tffeed.out.tf.hooks.lift import NeedsSample
from tffeed.out.tf.wire import Tensor


class Trial(NamedTuple):
    """One real call of a NumPy function: what went in, and what came out."""

    settings: Any
    inputs: list[Any]
    outputs: Any


@unconverted
def call_numpy(
    function: Callable[..., Any],
    trials: list[Trial],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    settings = {"training": keywords.pop("training")} if "training" in keywords else {}
    inputs = tf.nest.flatten((arguments, keywords))
    layout = tf.nest.map_structure(lambda _: 0, (arguments, keywords))  # Holds no tensor.
    name = getattr(function, "__name__", "the function")

    def call(*arrays: Any) -> Any:
        # A lone string is easier to use as bytes than as an array with no axes.
        values = [
            a.item() if isinstance(a, np.ndarray) and a.dtype == object and not a.ndim else a
            for a in arrays
        ]
        own_arguments, own_keywords = tf.nest.pack_sequence_as(layout, values)
        try:
            result = function(*own_arguments, **own_keywords, **settings)
        except StopIteration as error:  # TensorFlow would take it for the end of the data.
            raise RuntimeError(f"{name} raised StopIteration.") from error
        result = map_leaves(_stacked, result)
        if any(leaf is None for leaf in tf.nest.flatten(result)):
            raise TypeError(f"{name} returned None. It must return the arrays that it made.")
        return result

    if tf.executing_eagerly():
        wide = any(tensor.dtype == tf.float64 for tensor in inputs)
        result = call(*(tensor.numpy() for tensor in inputs))
        result = tf.nest.map_structure(lambda leaf: _first_tensor(leaf, wide), result)
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, (inputs, result))
        trials[:] = [trial for trial in trials if trial[:2] != (settings, specs[0])]
        trials.append(Trial(settings, *specs))
        return result

    matching = [trial for trial in trials if _matches(trial, settings, inputs)]
    if not matching:
        raise NeedsSample
    specs = _output_specs(matching, inputs)

    def run(*arrays: Any) -> list[Any]:
        leaves = tf.nest.flatten(call(*arrays))
        return [_as_array(leaf, spec, name) for leaf, spec in zip(leaves, specs, strict=True)]

    outputs = tf.numpy_function(run, inputs, [spec.dtype for spec in specs])
    for output, spec in zip(outputs, specs, strict=True):
        output.set_shape(spec.shape)
    return tf.nest.pack_sequence_as(matching[0].outputs, outputs)


def _stacked(leaf: Any) -> Any:
    """A list is no structure, but an array that is yet to be stacked."""
    array = np.asarray(leaf)
    return np.array(leaf, object) if array.dtype.kind in "SU" else array


def _first_tensor(array: Any, wide: bool) -> Tensor:
    narrow = array.dtype == np.float64 and not wide
    return tf.constant(array.astype(np.float32) if narrow else array)


def _as_array(array: Any, spec: Any, name: str) -> Any:
    if not spec.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"{name} returned the shape {array.shape}, but its first batch promised {spec.shape}. "
            "Make it return one shape."
        )
    if (dtype := spec.dtype) == tf.string:
        return array
    casting: Any = "same_kind" if dtype.is_floating else "safe"
    if not np.can_cast(array.dtype, dtype.as_numpy_dtype, casting):
        raise TypeError(f"{name} returned {array.dtype}, but {dtype.name} on its first batch.")
    return array.astype(dtype.as_numpy_dtype, copy=False)


def _matches(trial: Trial, settings: Any, inputs: list[Tensor]) -> bool:
    if trial.settings != settings or len(trial.inputs) != len(inputs):
        return False
    return all(
        spec.is_compatible_with(tensor) for spec, tensor in zip(trial.inputs, inputs, strict=True)
    )


def _output_specs(trials: list[Trial], inputs: list[Tensor]) -> list[Any]:
    """An axis varies if the trials disagree on it, or if it follows a first axis that varies."""
    open_ended = [at for at, tensor in enumerate(inputs) if tensor.shape[:1].as_list() == [None]]
    rows = {trials[0].inputs[at].shape[0] for at in open_ended}
    specs = []
    for first, *others in zip(*(tf.nest.flatten(trial.outputs) for trial in trials), strict=True):
        shape = first.shape
        for other in others:
            shape = shape.most_specific_compatible_shape(other.shape)
        if shape.rank and first.shape[0] in rows:
            shape = [None, *shape[1:]]
        specs.append(tf.TensorSpec(shape, first.dtype))
    return specs
