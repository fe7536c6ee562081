"""A model's scores back into class values."""

from collections.abc import Sequence
from typing import Any

from tffeed.core.keys import describe, flatten, rebuild
from tffeed.encode.codecs import Label


def decode(fields: Sequence[Label], predictions: Any, threshold: float) -> Any:
    if not any(field.decodes for field in fields):
        raise ValueError("This feeder has no classes to decode to. Pass n_classes or classes.")
    pairs = by_label(fields, predictions)
    return rebuild({label.path: label.decode(scores, threshold) for label, scores in pairs}, "y")


def by_label(fields: Sequence[Label], predictions: Any) -> list[tuple[Label, Any]]:
    """Each of a model's outputs, after the label that it predicts."""
    labels = {field.path: field for field in fields}
    if isinstance(predictions, list) and all(isinstance(p[-1], int) for p in labels):
        predictions = tuple(predictions)  # As Keras returns a model's several outputs.
    outputs = flatten(predictions, ("y",))
    for path in outputs.keys() - labels.keys():
        raise ValueError(
            f"The predictions have {describe(path)}, but the labels are "
            f"{', '.join(map(describe, labels))}. Make the outputs mirror y."
        )
    return [(labels[path], scores) for path, scores in outputs.items()]
