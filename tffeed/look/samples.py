"""Collect the rows that `plot_samples` draws, with their predictions."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from tffeed.core.keys import KeyPath, flatten
from tffeed.encode.codecs import Target, labels_of
from tffeed.look.plot import Sample, plot
from tffeed.out.arrays import numpy_batches
from tffeed.out.decode import decode
from tffeed.run.recipe import Recipe
from tffeed.run.request import Request
from tffeed.run.scan import scan

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_samples(request: Request, n: int, predictions: Any) -> "Figure":
    recipe, samples = request.recipe, list[Sample]()
    with closing(numpy_batches(request)) as batches:
        for batch in batches:
            samples += Sample.all_of(batch, n - len(samples))
            if len(samples) == n:
                break
    fields, labels, decoded = recipe.fields, labels_of(recipe.schema.fields), None
    if predictions is not None:
        has_classes = any(label.n_classes for label in labels)
        # Scaled labels and their predictions are both shown scaled.
        shown = [
            own if own.n_classes else Target(own.path, "number", "float32", ()) for own in labels
        ]
        everything = flatten(
            decode(shown, predictions, 0.5) if has_classes else predictions, ("y",)
        )
        places = _places(recipe, [sample.row for sample in samples], everything)
        decoded = {path: _picked(values, places) for path, values in everything.items()}
    flat = all(len(field.shape) < 3 for path, field in fields.items() if path[0] == "x")
    windows = bool(recipe.window) or recipe.store.spacing == "overlapping"
    series = flat and (windows or any(field.ragged for field in fields.values()))
    return plot(samples, fields, labels, decoded, series)


def _picked(values: Any, places: list[int]) -> Any:
    """Decoded multi-label rows are lists of differing lengths."""
    return [values[at] for at in places] if isinstance(values, list) else np.asarray(values)[places]


def _places(recipe: Recipe, rows: list[int], predictions: dict[KeyPath, Any]) -> Any:
    """Where the given rows stand in the order of "predict"."""
    counts = {len(values) for values in predictions.values()}
    if recipe.shard.workers > 1:
        raise ValueError("Plot predictions from the whole feeder, not from one of its shards.")
    if counts != {recipe.n_samples or max(*counts, max(rows) + 1)}:
        raise ValueError(
            f"There are {min(counts)} predictions for {recipe.n_samples or 'more'} rows. "
            'Pass the output for the whole of dataset("predict").'
        )
    if recipe.sieves:
        order = np.concatenate([own.positions for own in scan(recipe, [], "Finding rows")])
    elif recipe.by_position:
        order = recipe.positions
    else:
        return rows
    return [int((order == row).argmax()) for row in rows]
