"""Refuse weights that a loss would line up with the wrong axis of the labels.

Keras multiplies a loss by its weights, lined up on their last axes. If their ranks differ, that
fails or, when the sizes happen to agree, weighs the wrong labels.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import tensorflow as tf

from tffeed.core.keys import KeyPath, describe, flatten
from tffeed.out.tf.keras.versions import KERAS_3

Shape = list[int | None]

# How the names of Keras's losses begin, if they reduce the labels' last axis.
_AVERAGING: tuple[str, ...] = ("mean_", "binary_", "categorical_cross", "categorical_focal")
_AVERAGING += (
    "categorical_hinge",
    "huber",
    "log_cosh",
    "poisson",
    "hinge",
    "squared_hinge",
    "kl_",
    "cosine_",
)
_LAST_AXIS = (
    "Give the labels (output_map=lambda y: y[..., None]) and the model's output a last axis of 1."
)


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
        name = _builtin_name(_part(getattr(model, "loss", None), path, labels))
        output = _part(_outputs(model), path, labels)
        given = label.shape.as_list()
        rank = _loss_rank(name, given, list(output.shape) if hasattr(output, "shape") else None)
        if rank and not _fits(weight.shape.as_list(), rank):
            fix = _LAST_AXIS
            if weight.shape.rank < rank:
                fix = (
                    f"Give sample_weight {rank} axes, as in weights[:, None], or pass n_classes "
                    "if the labels are class ids."
                )
            raise ValueError(
                f"{describe(path)} has the shape {label.shape} and its weights {weight.shape}, but "
                f"{name} gives a loss of rank {rank}. Keras would line the weights up with the "
                f"wrong axis. {fix}"
            )


def _loss_rank(name: str, label: Shape, output: Shape | None) -> int | None:
    if name.startswith("sparse_categorical"):
        return len(output) - 1 if output else len(label) - (label[1:][-1:] == [1])
    if not name.startswith(_AVERAGING):
        return None
    # Keras first drops a last axis of 1 that only one of the two has.
    return max(1, min(len(label), len(output or label)) - 1)


def _fits(weight: Shape, rank: int) -> bool:
    if set(weight) == {1} or len(weight) == rank:
        return True
    if len(weight) == rank - 1:
        return not KERAS_3  # Keras 2 adds the missing axis at the end.
    return len(weight) == rank + 1 and weight[-1] == 1


def _builtin_name(loss: Any) -> str:
    """The function behind one of Keras's own losses. What others do with shapes is unknown."""
    loss = tf.keras.losses.get(loss) if isinstance(loss, str) else loss
    function = getattr(loss, "fn", loss)
    own = str(getattr(function, "__module__", "")).startswith(("keras.", "tf_keras."))
    return str(getattr(function, "__name__", "")) if own else ""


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
        weights = flatten(spec[2], ("y",))
        for path, label in flatten(spec[1], ("y",)).items():
            weight = weights.get(path, weights.get(("y",)))
            if all(isinstance(s, tf.TensorSpec) and s.shape.rank for s in (label, weight)):
                yield path, label, weight
