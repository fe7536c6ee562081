"""Batches as an Estimator takes them: features and labels, with weights among the features."""

from collections.abc import Mapping
from typing import Any

from tffeed.options import Mode

MODES: dict[Any, Mode] = {"train": "train", "eval": "eval", "infer": "predict"}


def features_and_labels(weight_column: Any, x: Any, y: Any, weight: Any) -> Any:
    if weight_column is not None:
        x = dict(x) if isinstance(x, dict) else {"x": x}
        for name, weights in _named(weight_column, weight).items():
            if name in x:
                raise ValueError(f"weight_column {name!r} is a key of x too. Choose another name.")
            x[name] = weights
    if y is None:
        return (x, {}) if isinstance(x, tuple) else x  # A bare tuple would be read as (x, y).
    return x, y


def _named(weight_column: Any, weight: Any) -> dict[str, Any]:
    if weight is None:
        return {}
    if not isinstance(weight_column, Mapping):
        return {weight_column: weight}
    if not isinstance(weight, dict) or weight.keys() != weight_column.keys():
        raise ValueError("A dict weight_column must name one column for each key of y.")
    return {weight_column[key]: weights for key, weights in weight.items()}
