"""Where a feeder's rows and labels stand in the data first given. No row is read."""

import numpy as np

from tffeed.core.keys import Array
from tffeed.order.segments import Items, as_array
from tffeed.run.recipe import Recipe
from tffeed.stores.base import Access


def index(recipe: Recipe) -> Array:
    items = _served(recipe)
    if not recipe.by_position:
        return as_array(items)
    return _as_given(recipe, recipe.view.first_rows(items))


def label_index(recipe: Recipe) -> Array:
    if not recipe.labels:
        raise ValueError("This feeder has no labels, and so no label_index. Use index.")
    if recipe.store.spacing == "overlapping":
        raise ValueError(
            "A cache or mix of windows does not know where their labels lie. Take label_index "
            "from the windows themselves, or cache before calling windows()."
        )
    if recipe.window is None:
        return index(recipe)
    return _as_given(recipe, as_array(recipe.view.rows(_served(recipe), "labels")))


def _served(recipe: Recipe) -> Items:
    """The items that "eval" gives this worker."""
    store, n = recipe.store, recipe.n_items
    if n is None or recipe.sieves:
        raise ValueError(
            "A stream's index is not known without reading it. Take each batch's index, or use "
            "feeder.cache()."
        )
    if store.access == Access.ONCE:
        return range(n - (store.rows_left or 0), n)
    if recipe.shard.workers == 1:
        return range(n)
    schedule = recipe.schedule("pad" if recipe.batch_size == 1 else "keep")
    assert schedule is not None
    if store.shards_are_stretches:
        return range(*schedule.contiguous(0))
    return schedule.interleaved(0, schedule.steps)


def _as_given(recipe: Recipe, rows: Array) -> Array:
    positions = recipe.store.positions
    return np.array(rows if positions is None else positions[rows], np.int64)
