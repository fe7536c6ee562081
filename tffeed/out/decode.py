"""A model's scores back into class values."""

from collections.abc import Sequence
from typing import Any

from tffeed.core.keys import describe, flatten, rebuild
from tffeed.encode.codecs import Label


def decode(fields: Sequence[Label], predictions: Any, threshold: float) -> Any:
    labels = {field.path: field for field in fields}
    if not any(field.n_classes for field in labels.values()):
        raise ValueError("This feeder has no classes to decode to. Pass n_classes or classes.")
    if isinstance(predictions, list) and all(isinstance(p[-1], int) for p in labels):
        predictions = tuple(predictions)  # As Keras returns a model's several outputs.
    decoded = {}
    for path, scores in flatten(predictions, ("y",)).items():
        if path not in labels:
            raise ValueError(
                f"The predictions have {describe(path)}, but the labels are "
                f"{', '.join(map(describe, labels))}. Make the outputs mirror y."
            )
        decoded[path] = labels[path].decode(scores, threshold)
    return rebuild(decoded, "y")
