"""Values that are given beside a feeder's rows: weights, masks, groups and strata.

An array has one value for each of the feeder's own rows or, failing that, for each row of the
data first given.
"""

from typing import Any

import numpy as np

from tffeed.convert.kinds import is_dask, is_sparse
from tffeed.convert.leaves import n_rows, to_column
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, describe, rebuild
from tffeed.encode.fields.binding import split_weights
from tffeed.order.segments import Items, as_positions
from tffeed.run.recipe import Recipe


def in_memory(values: Any) -> Any:
    if not is_dask(values):
        return values
    from tffeed.stores.dask.store import computed

    return computed(values)


def places(recipe: Recipe, values: Any, length: int, name: str) -> Array:
    """Where each of the feeder's items stands in `values`."""
    view, store = recipe.view, recipe.store
    store.check_unchanged()
    if length == len(view):
        store.check_beside(values, name, view.first_rows())
        return np.arange(length)
    if length != store.n_rows:
        whole = "" if len(view) == store.n_rows else f", or for all {store.n_rows} of the data"
        raise DataError(
            f"{name} needs one value for each of the {len(view)} rows{whole}, but has {length}."
        )
    store.check_beside(values, name, slice(None))
    # A cache of part of the data stands for that data itself.
    holds_all = store.positions is not None and store.positions.max() < length
    return recipe.positions if holds_all else view.first_rows()


def weights_of_all_rows(recipe: Recipe, sample_weight: Any) -> Any:
    """`sample_weight`, with each array for the feeder's own rows laid out like the data."""
    arrays, names = split_weights(sample_weight)
    if recipe.part is None or not arrays:
        return sample_weight
    spread = {path: _laid_out(recipe, own, describe(path)) for path, own in arrays.items()}
    return rebuild(spread | names, "weight")


def _laid_out(recipe: Recipe, weights: Any, name: str) -> Any:
    view, total = recipe.view, recipe.store.n_rows or 0
    given = in_memory(weights)
    length = n_rows(("weight",), given)
    places(recipe, given, length, name)
    if length != len(view):
        return weights
    rows = np.asarray(view.rows(range(length), "labels"))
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


def one_per_item(recipe: Recipe, values: Any, option: str) -> Column:
    """From a column's name, or from an array."""
    view = recipe.view
    rows = view.starts if view.window is None else view.first_rows()
    if isinstance(values, str | int):
        column = recipe.store.column(values, option).take(as_positions(rows))
    else:
        column = to_column(in_memory(values))
        column = column.take(places(recipe, values, len(column), option))
    return checked_values(column, rows, option)


def checked_values(column: Column, rows: Items, option: str) -> Column:
    """With one value, and no gap, for each of these rows."""
    column, n = column.rectangular(), len(rows)
    if column.values.shape not in ((n,), (n, 1)) or column.kind == "mixed":
        raise DataError(
            f"{option} needs one number, text or time for each of the {n} rows, but has "
            f"{'mixed values' if column.kind == 'mixed' else column.values.shape}."
        )
    column = column.reshaped((n,))
    if (gaps := column.gaps()).any():
        row = rows[gaps.argmax()]
        raise DataError(f"{option} has a missing value in row {row}. Fill it, or drop the row.")
    return column
