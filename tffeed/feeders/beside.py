"""Which rows an array stands for, when it is given to a feeder that is part of its data.

It has one value for each of the feeder's own rows or, failing that, for each row of the data
first given.
"""

from typing import Any

import numpy as np

from tffeed.encode.binding import split_weights
from tffeed.errors import DataError
from tffeed.feeders.recipe import Recipe
from tffeed.sources.base import Source
from tffeed.sources.leaves import check_aligned, is_a, is_dask, is_sparse, n_rows
from tffeed.structure import Array, describe, flatten_roles, rebuild


def in_memory(values: Any) -> Any:
    if not is_dask(values):
        return values
    from tffeed.sources.dask.source import computed

    return computed(values)


def places(recipe: Recipe, values: Any, length: int, name: str) -> Array:
    """Where each of the feeder's items stands in `values`."""
    view, table = recipe.view, recipe.data.table
    if length == len(view):
        _check_index(recipe, values, name, view.first_rows())
        return np.arange(length)
    if length != table.n_rows:
        whole = "" if len(view) == table.n_rows else f", or for all {table.n_rows} of the data"
        raise DataError(
            f"{name} needs one value for each of the {len(view)} rows{whole}, but has {length}."
        )
    _check_index(recipe, values, name, slice(None))
    # A cache of part of the data stands for that data itself.
    holds_all = table.positions is not None and table.positions.max() < length
    return recipe.positions if holds_all else view.first_rows()


def weights_of_all_rows(recipe: Recipe, sample_weight: Any) -> Any:
    """`sample_weight`, with each array for the feeder's own rows laid out like the data."""
    arrays, names = split_weights(sample_weight)
    if recipe.part is None or not arrays:
        return sample_weight
    spread = {path: _spread(recipe, own, describe(path)) for path, own in arrays.items()}
    return rebuild(spread | names, "weight")


def _spread(recipe: Recipe, weights: Any, name: str) -> Any:
    view, total = recipe.view, recipe.data.table.n_rows
    given = in_memory(weights)
    length = n_rows(("weight",), given)
    places(recipe, given, length, name)
    if length != len(view):
        return weights
    rows = np.asarray(view.rows(range(length), "weight"))
    if rows.ndim > 1:
        raise DataError(
            f"With several horizons, a window takes its weights from several rows. Give {name} "
            f"one value for each of the {total} rows of the data."
        )
    source = np.zeros(total, np.int64)  # Rows that are not fed get any weight that is valid.
    source[rows] = np.arange(length)
    if not isinstance(given, np.ndarray | list):
        given = np.asarray(given.toarray() if is_sparse(given) else given)
    for item in np.flatnonzero(source[rows] != np.arange(length)):
        if not np.array_equal(given[item], given[source[rows[item]]]):
            raise DataError(
                f"This subset repeats row {rows[item]}, and {name} gives it different weights. "
                "Give every copy the same one."
            )
    return [given[item] for item in source.tolist()] if isinstance(given, list) else given[source]


def _check_index(recipe: Recipe, values: Any, name: str, rows: Any) -> None:
    """Values beside the rows go by position, so a series must have the rows' index."""
    recipe.data.check_unchanged()
    if isinstance(recipe.data.source, Source):
        recipe.data.source.check_pairing(name)
    if is_a(values, "pandas", "Series"):
        for path, leaf in flatten_roles(recipe.options.x, recipe.options.y).items():
            if is_a(leaf, "pandas", "DataFrame", "Series"):
                check_aligned({path: leaf.index[rows].to_frame(), (name,): values})
