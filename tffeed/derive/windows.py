"""Check the arguments of `windows`, and cut a recipe's rows into them."""

from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.core.arguments import whole
from tffeed.core.keys import describe
from tffeed.derive.beside import codes
from tffeed.run.recipe import Recipe
from tffeed.stores.base import Access


def windows(recipe: Recipe, length: int, horizon: Any, stride: int, groups: Any) -> Recipe:
    recipe.store.require(Access.BY_CHUNK, "windows")
    view = recipe.view
    if view.window or view.spacing == "overlapping":
        raise ValueError("This feeder holds windows already. Call windows() on its parent.")
    if view.spacing == "holes" or (view.spacing and groups is None):
        at_random = view.spacing == "holes"
        fix = "Split with ordered=True or by groups." if at_random else "Pass its groups."
        raise ValueError(
            f"The split left holes between this part's rows, and a window would hide them. {fix}"
        )
    for path, field in recipe.fields.items():
        if field.ragged:
            raise ValueError(
                f"windows needs rows of one shape, but those of {describe(path)} vary."
            )
    if np.ndim(horizon):
        horizon = tuple(whole("horizon", each, 0) for each in horizon)
        whole("The number of horizons", len(horizon), 1)
    else:
        horizon = whole("horizon", horizon, 0)
    part = view.windows(
        whole("length", length, 1),
        horizon if recipe.labels else None,
        whole("stride", stride, 1),
        None if groups is None else codes(recipe, groups, "groups"),
    )
    return replace(recipe, part=part, windowing=(length, horizon, stride, groups))
