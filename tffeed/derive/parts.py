"""Check the arguments of `split` and `kfold`, and make their parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.core.arguments import RandomState, draw_seed, split_fractions, whole
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.tallies import factorize
from tffeed.derive.beside import one_per_item
from tffeed.derive.mixes import check_split
from tffeed.derive.stream_parts import HashSplitter
from tffeed.order.splits import at_moments, deal, overlapping, unfinished
from tffeed.order.views import View, has_repeats
from tffeed.run.recipe import Recipe
from tffeed.run.training import class_of_each_item


def splitter(
    recipe: Recipe, stratify: Any, groups: Any, ordered: bool, random_state: RandomState
) -> "Splitter | HashSplitter":
    recipe.require_index("A split")
    if recipe.store.members:
        check_split(recipe, ordered)
    seed = recipe.options.seed if random_state is None else draw_seed(random_state)
    if isinstance(stratify, bool | np.bool_):
        stratify = True if stratify else None
    kind = Splitter if recipe.by_position else HashSplitter
    return kind(recipe, stratify, groups, ordered, seed)


class Splitter:
    """Deals out items that can be picked by position."""

    def __init__(
        self, recipe: Recipe, stratify: Any, groups: Any, ordered: bool, seed: int
    ) -> None:
        recipe.require_items()
        view, repeats = recipe.view, has_repeats(recipe.positions)
        if repeats and ordered:
            raise ValueError(
                "This subset repeats rows, so a cut in time could put one in two parts."
            )
        if view.spacing == "overlapping":
            raise ValueError(
                "This cache holds windows, which overlap, so its parts would share rows. "
                "Split before caching, or cache before calling windows()."
            )
        if ordered and stratify is not None:
            raise ValueError(
                "ordered cuts in time, which leaves stratify no choice. Pass one of them."
            )
        if view.window and not ordered and groups is None:
            raise ValueError(
                "Windows overlap, so a random split would leak rows from one part into another. "
                "Pass ordered=True, or groups."
            )
        self._recipe, self._view, self._ordered, self._seed = recipe, view, ordered, seed
        self._by_clock = bool(ordered and view.window and view.window.times)
        self._groups = _group_codes(recipe, groups, repeats)
        self._strata = None if stratify is None else _stratum_codes(recipe, stratify)

    def split(self, fractions: Sequence[float]) -> list[Recipe]:
        parts = self._deal(split_fractions(fractions))
        return self._recipes([np.flatnonzero(parts == part) for part in range(len(fractions))])

    def folds(self, k: int) -> Iterator[list[Recipe]]:
        k = whole("k", k, 2, len(self._view))
        if self._ordered:  # One more stretch than folds, so that the first has a past too.
            parts = self._deal([1] * (k + 1))
            masks = ((parts < fold, parts == fold) for fold in range(1, k + 1))
        else:
            parts = self._deal([1] * k)
            masks = ((parts != fold, parts == fold) for fold in range(k))
        return (self._recipes(list(map(np.flatnonzero, pair))) for pair in masks)

    def _deal(self, fractions: Sequence[float]) -> Array:
        seed = None if self._ordered else self._seed
        if self._by_clock:
            parts = at_moments(self._view, fractions)
        else:
            parts = deal(len(self._view), fractions, seed, self._strata, self._groups)
        self._require_rows(np.bincount(parts, minlength=len(fractions)))
        return parts

    def _recipes(self, parts: list[Array]) -> list[Recipe]:
        view = self._view
        touches = unfinished if self._by_clock else overlapping
        for at in range(len(parts) - 1) if view.window else ():
            touching = touches(view, parts[at], np.concatenate(parts[at + 1 :]))
            if touching.any() and not self._ordered:
                raise ValueError(
                    "Some windows span two of these groups, so the parts would share rows. "
                    "Pass the same groups to windows()."
                )
            parts[at] = parts[at][~touching]
        self._require_rows([len(part) for part in parts])
        if self._groups is not None:
            view = replace(view, spacing=view.spacing or "holes between groups")
        elif not self._ordered:
            view = replace(view, spacing="holes")
        return [replace(self._recipe, part=self._with_own_groups(view.subset(p))) for p in parts]

    def _with_own_groups(self, part: View) -> View:
        if part.window is None or self._ordered:
            return part
        return replace(part, window=replace(part.window, own_groups=np.unique(part.groups())))

    def _require_rows(self, sizes: Any) -> None:
        if not min(sizes):
            raise DataError(
                f"These {len(self._view)} rows leave a part empty. Use fewer or larger parts."
            )


def _group_codes(recipe: Recipe, groups: Any, repeats: bool) -> Array | None:
    view = recipe.view
    if groups is not None:
        return factorize(one_per_item(recipe, groups, "groups"))
    if repeats:  # The copies of a row must not end up in two parts.
        return factorize(Column(recipe.positions))
    if view.window and len(view.window.series.edges) > 2:
        return view.groups()
    return None


def _stratum_codes(recipe: Recipe, stratify: Any) -> Array:
    label_keys = [str(key) for label in recipe.labels for key in label.keys]
    if stratify is True or (isinstance(stratify, str | int) and str(stratify) in label_keys):
        return class_of_each_item(recipe, "stratify", stratify).astype(np.int32) + 1
    return factorize(one_per_item(recipe, stratify, "stratify"))
