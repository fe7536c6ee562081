"""Batches as an Estimator takes them: features and labels, with weights among the features."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tffeed.out.tf.bridge import Dataset
from tffeed.out.tf.dataset import make_dataset
from tffeed.run.request import Request
from tffeed.run.training import Requests


def make_input_fn(
    requests: Requests, epochs: int | None, weight_column: Any
) -> Callable[..., Dataset]:
    def build(request: Request) -> Dataset:
        epochs_of_mode = epochs if request.mode == "train" else 1
        request = replace(request, epochs=epochs_of_mode, weigh=weight_column is not None)
        return make_dataset(request, partial(_features_and_labels, weight_column))

    def input_fn(mode: Any, input_context: Any = None) -> Dataset:
        own = requests
        if input_context and input_context.num_input_pipelines > 1:
            shard = input_context.input_pipeline_id, input_context.num_input_pipelines
            own = Requests(requests.recipe.sharded(*shard), requests.counter)
        return build(own.request("predict" if mode == "infer" else mode))

    # Fail now, and let NumPy hooks show their shapes while eager execution is still on.
    padded = requests.recipe.options.last_batch == "pad"
    for mode in ("train", "eval"):
        build(requests.request(mode, last_batch="pad" if padded else "keep"))
    return input_fn


def _features_and_labels(weight_column: Any, x: Any, y: Any, weight: Any) -> Any:
    if weight_column is None and weight is not None:
        raise ValueError(
            "These batches carry weights, which an Estimator takes as a feature. Pass "
            'input_fn(weight_column="weight"), and the same name to the Estimator.'
        )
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
