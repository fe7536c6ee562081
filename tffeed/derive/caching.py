"""A recipe over a cache: one that is written now, or one that was kept."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tffeed.core.options import Options
from tffeed.derive.construct import over
from tffeed.run.recipe import Recipe
from tffeed.run.scan import scan
from tffeed.stores import cache


def cached(recipe: Recipe, path: str | os.PathLike[str] | None, overwrite: bool) -> Recipe:
    schema, spacing = recipe.schema, recipe.spacing
    if recipe.window:  # Each is stored as one row.
        schema, spacing = recipe.schema_of_rows, "overlapping"
    for holder in recipe.holders:
        if (reading := holder.store.reading(list(holder.store.fields))) and reading.extras:
            raise ValueError(
                "cache() would freeze one result of a read function that takes "
                f"{reading.extras[0]}. Leave that part to augment, or do without the cache."
            )
    with recipe.store.all_or_nothing():
        rows = scan(recipe, list(recipe.fields), "Caching")
        store = cache.create(
            path, overwrite, schema, rows, lambda: "holes" if recipe.errors else spacing
        )
    store.errors = recipe.errors
    if store.n_rows != (recipe.n_items or store.n_rows):
        recipe.require_index("Leaving skipped rows out of a cache")
    return replace(over(store, recipe), shares=recipe.shares)


def loaded(path: str | os.PathLike[str], given: Mapping[str, Any]) -> Recipe:
    store = cache.read(Path(path).absolute())
    options = Options.parse({**given, "x": store})
    return Recipe(store.under(options, given), options)
