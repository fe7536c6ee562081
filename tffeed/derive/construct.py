"""Make a recipe: from a constructor's arguments, or from another with other options or data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tffeed.core.keys import rebuild
from tffeed.core.options import Options, StreamOptions
from tffeed.derive.beside import weights_of_all_rows
from tffeed.derive.learning import has_learnt
from tffeed.derive.mixes import stand_in
from tffeed.derive.windows.cutting import cut
from tffeed.encode.fields.binding import IfPresent, split_weights
from tffeed.encode.schema import Schema
from tffeed.order.samplers.drawn import of_other_data
from tffeed.run.recipe import Recipe
from tffeed.stores.base import Store
from tffeed.stores.registry import OPTIONS, Family, open_store, store_under


def create(family: Family, given: Mapping[str, Any], schema: Schema | None = None) -> Recipe:
    store = open_store(family, given, schema)
    return Recipe(store, store.options)


def with_options(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe:
    if changes.keys() & {"x", "y"}:
        raise TypeError("with_options keeps the data. Use with_data for other data.")
    _keep_learnt(recipe, changes)
    recipe.store.check_unchanged()
    if "sample_weight" in changes:
        weights = weights_of_all_rows(recipe, changes["sample_weight"])
        changes = {**changes, "sample_weight": weights}
    options = recipe.options.changed(changes, _weight_columns(recipe).values())
    recipe = replace(recipe, store=store_under(recipe.store, options, changes), options=options)
    if recipe.window and (recipe.window.horizon is None) == bool(recipe.labels):
        raise ValueError(
            "Whether there are labels decides the windows. Set target before windows()."
        )
    return recipe


def _keep_learnt(recipe: Recipe, changes: Mapping[str, Any]) -> None:
    fixed = Options.fixed_once_learnt(changes)
    is_known = recipe.store.is_planned or recipe.store.inherits  # Else asking would read rows.
    if fixed and "encoding" not in changes and is_known and has_learnt(recipe):
        raise ValueError(
            f"{', '.join(fixed)} cannot be set here: this feeder's prepare has learnt already. "
            "Set it before learn(), split() or kfold()."
        )


def with_data(recipe: Recipe, family: Family, x: Any, y: Any, sample_weight: Any) -> Recipe:
    recipe.require_learnt()
    if recipe.store.members:
        recipe = stand_in(recipe)
    if sample_weight is None:
        names = {path: IfPresent(name) for path, name in _weight_columns(recipe).items()}
        sample_weight = rebuild(names, "weight")
    given = _handed_down(recipe, OPTIONS[family]) | {"x": x, "y": y, "sample_weight": sample_weight}
    if recipe.options.sampler:
        given["sampler"] = of_other_data
    child = replace(create(family, given, recipe.store.schema), shard=recipe.shard)
    if recipe.windowing is None:
        return child
    for done, values in (("grouped", recipe.windowing.groups), ("timed", recipe.windowing.time)):
        if not isinstance(values, str | int | None):
            raise ValueError(
                f"These windows were {done} by an array that belongs to the old data. Call "
                "with_data on the feeder that they were cut from, and then windows()."
            )
    return cut(child, recipe.windowing)


def over(store: Store, parent: Recipe) -> Recipe:
    """For a store of rows that `parent` has encoded."""
    options = Options.parse(_handed_down(parent, Options) | {"x": store})
    return Recipe(store, options, shard=parent.shard)


def _handed_down(recipe: Recipe, heir: type[Options]) -> dict[str, Any]:
    given = recipe.options.handed_down(heir)
    if recipe.batch_size is None and heir is not StreamOptions:
        given["batch_size"] = recipe.store.item_rows  # There, None would mean all rows at once.
    return given


def _weight_columns(recipe: Recipe) -> dict[Any, Any]:
    return split_weights(recipe.options.sample_weight)[1]
