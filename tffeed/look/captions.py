"""A row's label and its prediction, in a few words."""

from typing import Any

import numpy as np

from tffeed.core.keys import Array, KeyPath
from tffeed.encode.codecs import Classes, Label, Tags


def caption(
    path: KeyPath, field: Label | None, truth: Array | None, weight: Array | None, predicted: Any
) -> tuple[str, bool]:
    """The text, and whether the prediction is wrong."""
    prefix = f"{path[-1]}: " if path[1:] else ""
    if isinstance(field, Tags) and (truth is None or truth.shape == field.fixed_shape):
        return _tags_caption(prefix, field, truth, predicted)
    if truth is None:
        return short(f"{prefix}predicted {words(predicted)}"), False
    ids = ids_of(truth, field)
    if field and field.n_classes and ids.dtype.kind == "f" and (ids % 1 == 0).all():
        ids = ids.astype(int)  # As an output_map may leave them for a sigmoid head.
    ids = ids.reshape(()) if field and not field.shape and ids.size == 1 else ids
    classes: Any = field.class_array if isinstance(field, Classes) else ()
    named = len(classes) > 0 and ids.dtype.kind in "iu"
    if named and ids.size and 0 <= ids.min() <= ids.max() < len(classes):
        truth = np.asarray(classes[ids])
    counted = np.ones(truth.shape, bool)
    if field and field.masks and weight is not None and weight.shape == truth.shape:
        counted = weight != 0
    text = short(prefix + (words(truth[counted]) if counted.any() else "ignored"))
    if predicted is None:
        return text, False
    predicted = np.asarray(predicted)
    missed = named and predicted.shape == truth.shape and bool((predicted != truth)[counted].any())
    return f"{text}\n{short(('✗ ' if missed else '') + 'predicted ' + words(predicted))}", missed


def _tags_caption(
    prefix: str, field: Tags, truth: Array | None, predicted: Any
) -> tuple[str, bool]:
    def listed(tags: list[Any]) -> str:
        steps = tags and isinstance(tags[0], list)
        return " | ".join(map(listed, tags)) if steps else words(tags) or "none"

    tags = None if truth is None else field.decode(truth[None], 0.5)[0]
    missed = None not in (tags, predicted) and tags != predicted
    lines = [] if tags is None else [listed(tags)]
    lines += [] if predicted is None else [f"{'✗ ' * missed}predicted {listed(predicted)}"]
    return "\n".join(map(short, [prefix + lines[0], *lines[1:]])), missed


def words(values: Any) -> str:
    def word(value: Any) -> str:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    return " ".join(map(word, np.ravel(values)[:24].tolist()))


def short(text: str) -> str:
    return text if len(text) <= 34 else text[:33] + "…"


def ids_of(values: Array, field: Label | None) -> Array:
    one_hot = field and field.n_classes and values.shape[len(field.shape) :] == (field.n_classes,)
    return np.asarray(values.argmax(axis=-1)) if one_hot else values
