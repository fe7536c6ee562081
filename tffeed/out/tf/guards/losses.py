"""Refuse weights that a loss would line up with the wrong axis of the labels.

Keras multiplies a loss by its weights, lined up on their last axes. If their ranks differ, that
fails or, when the sizes happen to agree, weighs the wrong labels.
"""

from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import Any

import tensorflow as tf

from tffeed.core.keys import KeyPath, describe, flatten
from tffeed.encode.codecs.weights import weights_path
from tffeed.out.tf.keras.versions import KERAS_3

Shape = list[int | None]

_LAST_AXIS = (
    "Give the labels (output_map=lambda y: y[..., None]) and the model's output a last axis of 1."
)
_KEEP_AXES = "Let the loss keep the axes that the weights have, as with keepdims=True."
_OTHER_LOSS = "Use a loss that keeps the weights' axes, or one of your own that masks the labels."


def check_regression_axes(spec: Any, rows: int) -> None:
    """Float labels are most likely for a regression loss, whatever loop is to use them."""
    for path, label, weight in _weighted_labels(spec):
        axes = label.shape[1:].as_list()
        if not label.dtype.is_floating or weight.shape[1:] != axes:
            continue
        shape = [rows, *axes]
        if axes[-1:] not in ([], [1]) and all(b and a in (1, b) for a, b in pairwise(shape)):
            raise ValueError(
                f"{describe(path)} and its weights have the shape {tuple(shape)}. Keras would "
                "average the loss over the last axis, and line the weights up with the wrong one. "
                f"{_LAST_AXIS} For a loss of your own, another batch_size will do."
            )


def check_against_losses(spec: Any, model: Any) -> None:
    """Only the loss shows whether labels are class ids or values, so this waits for a model."""
    if any(
        getattr(type(model), step) is not getattr(tf.keras.Model, step)
        for step in ("train_step", "test_step", "compute_loss")
    ):
        return
    labels = list(flatten(spec[1], ("y",))) if isinstance(spec, tuple) and spec[1:] else []
    for path, label, weight in _weighted_labels(spec):
        loss = _part(getattr(model, "loss", None), path, labels)
        loss = tf.keras.losses.get(loss) if isinstance(loss, str) else loss
        output = _part(_outputs(model), path, labels)
        shape = _loss_shape(loss, label, output)
        if shape is None or _fits(weight.shape.as_list(), shape):
            continue
        if not shape:
            # The user's own loss may mask by itself, and Keras 2 has errors of its own for this.
            # An output that we cannot see may give 1-D labels a second axis.
            is_sure = KERAS_3 and (label.shape.rank > 1 or hasattr(output, "shape"))
            if not (is_sure and _is_builtin(loss)):
                continue
            raise ValueError(
                f"{describe(path)} has weights, but {_name(loss)} gives one number for the whole "
                "batch, so labels of weight 0 would count like all others. "
                f"{_LAST_AXIS if label.shape.rank == 1 else _OTHER_LOSS}"
            )
        if weight.shape.rank < len(shape):
            fix = (
                f"Give sample_weight {len(shape)} axes, as in weights[:, None], or pass n_classes "
                "if the labels are class ids."
            )
        else:
            fix = _LAST_AXIS if _is_builtin(loss) else _KEEP_AXES
        raise ValueError(
            f"{describe(path)} has the shape {label.shape} and its weights {weight.shape}, but "
            f"{_name(loss)} gives a loss of shape {tuple(shape)}. Keras would line the weights up "
            f"with the wrong axis. {fix}"
        )


def _loss_shape(loss: Any, label: Any, output: Any) -> Shape | None:
    """Before it is weighed. The loss is only traced, and None means that this did not tell."""
    shape = label.shape.as_list()
    if hasattr(output, "shape"):
        scores = list(output.shape)
    elif not _is_builtin(loss):
        return None
    elif _name(loss).startswith("sparse_categorical"):
        scores = [*(shape[:-1] if shape[1:][-1:] == [1] else shape), 2]
    else:
        scores = shape
    if not isinstance(loss, tf.keras.losses.Loss):
        function, loss = loss, tf.keras.losses.MeanSquaredError()
        loss.fn = function  # As Keras wraps a function, which evens out a last axis of 1.
    elif type(loss).__call__ is not tf.keras.losses.Loss.__call__:
        return None

    class Unweighed(tf.keras.layers.Layer):  # type: ignore[misc]
        def call(self, pair: Any) -> Any:
            return loss.call(*pair)

    dtype = "float32" if KERAS_3 or label.dtype.is_floating else label.dtype.name
    try:
        pair = [
            tf.keras.Input(_filled(shape, scores)[1:], name="labels", dtype=dtype),
            tf.keras.Input(_filled(scores, shape)[1:], name="scores", dtype="float32"),
        ]
        return list(Unweighed(name="unweighed")(pair).shape)
    except Exception:  # If the loss is at fault, Keras will say so.
        return None


def _filled(shape: Shape, other: Shape) -> Shape:
    """JAX would take an unknown size for one that differs from the other's."""
    return [size or theirs for size, theirs in zip_longest(shape, other[: len(shape)])]


def _fits(weight: Shape, loss: Shape) -> bool:
    """Keras drops a last axis of 1 that only one of the two has."""
    if set(weight) == {1} or len(weight) == len(loss):
        return True
    if len(weight) == len(loss) - 1:
        return loss[-1] == 1 or not KERAS_3  # Keras 2 adds the missing axis at the end.
    return len(weight) == len(loss) + 1 and weight[-1] == 1


def _name(loss: Any) -> str:
    function = getattr(loss, "fn", loss)
    return str(getattr(function, "__name__", type(function).__name__))


def _is_builtin(loss: Any) -> bool:
    module = getattr(getattr(loss, "fn", loss), "__module__", "")
    return str(module).startswith(("keras.", "tf_keras."))


def _outputs(model: Any) -> Any:
    try:
        return model.output
    except (AttributeError, ValueError):  # A Sequential may have only this, and a subclass none.
        return getattr(model, "outputs", None)


def _part(tree: Any, path: KeyPath, labels: list[KeyPath]) -> Any:
    """The loss or output for one label: by its key, by its place, or the one for all."""
    for key in path[1:]:
        if isinstance(tree, dict):
            tree = tree.get(key)
        elif isinstance(tree, list | tuple) and isinstance(key, int) and key < len(tree):
            tree = tree[key]
    if isinstance(tree, dict | list | tuple):
        parts = tf.nest.flatten(tree)
        return parts[0] if len(parts) == len(labels) == 1 else None
    return tree


def _weighted_labels(spec: Any) -> Iterator[tuple[KeyPath, Any, Any]]:
    if isinstance(spec, tuple) and len(spec) == 3:
        weights = flatten(spec[2], ("weight",))
        for path, label in flatten(spec[1], ("y",)).items():
            weight = weights.get(weights_path(path, weights))
            if all(isinstance(s, tf.TensorSpec) and s.shape.rank for s in (label, weight)):
                yield path, label, weight
