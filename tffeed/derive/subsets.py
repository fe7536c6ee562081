"""Some of a recipe's rows, by position or by a mask."""

from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.core.errors import DataError
from tffeed.derive.beside import in_memory, places
from tffeed.run.recipe import Recipe
from tffeed.stores.base import Access


def subset(recipe: Recipe, rows: Any) -> Recipe:
    recipe.store.require(Access.BY_CHUNK, "subset")
    recipe.require_index("subset")
    view, n = recipe.view, len(recipe.view)
    rows = in_memory(rows)
    picks = np.arange(*rows.indices(n)) if isinstance(rows, slice) else np.asarray(rows)
    if picks.dtype == bool:
        if picks.ndim != 1:
            raise ValueError(f"A mask needs one value for each of the {n} rows, not {picks.shape}.")
        picks = np.flatnonzero(picks[places(recipe, rows, len(picks), "the mask")])
    if not picks.size:
        raise DataError("The subset is empty. Choose at least one row.")
    if picks.ndim != 1 or picks.dtype.kind not in "iu":
        raise TypeError(
            "subset takes whole positions, a slice or a boolean mask, in one dimension."
        )
    if (outside := (picks < -n) | (picks >= n)).any():
        raise IndexError(f"Position {picks[outside][0]} is outside this feeder's {n} rows.")
    return replace(recipe, part=view.subset(picks.astype(np.int64) % n))
