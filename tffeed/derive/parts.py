"""Check the arguments of `subset`, `split` and `kfold`, and make their parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.core.arguments import RandomState, draw_seed, shares, whole
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.tallies import factorize
from tffeed.derive.beside import codes, in_memory, places
from tffeed.derive.mixes import check_split
from tffeed.derive.stream_parts import HashSplitter
from tffeed.order.segments import as_array
from tffeed.order.splits import at_moments, deal, overlapping, unfinished
from tffeed.order.views import View, is_ascending
from tffeed.run.recipe import Recipe
from tffeed.run.training import class_of_each_item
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


def splitter(
    recipe: Recipe, stratify: Any, groups: Any, ordered: bool, random_state: RandomState
) -> "Splitter | HashSplitter":
    recipe.require_index("A split")
    if recipe.store.members:
        check_split(recipe, ordered)
    kind = Splitter if recipe.by_position else HashSplitter
    return kind(recipe, stratify, groups, ordered, random_state)


def _names_label(recipe: Recipe, name: Any) -> bool:
    if isinstance(name, bool) or not isinstance(name, str | int):
        return False
    return any(str(name) == str(key) for label in recipe.labels for key in label.keys)


class Splitter:
    def __init__(
        self, recipe: Recipe, stratify: Any, groups: Any, ordered: bool, random_state: RandomState
    ) -> None:
        recipe.require_items()
        view = self._view = recipe.view
        self._recipe = recipe
        stratify = bool(stratify) if isinstance(stratify, np.bool_ | None) else stratify
        rows = recipe.positions
        # A row that a subset repeats must not end up in two parts.
        repeats = not (is_ascending(rows) or is_ascending(np.sort(rows)))
        if repeats and ordered:
            raise ValueError(
                "This subset repeats rows, so a cut in time could put one in two parts."
            )
        if view.spacing == "overlapping":
            raise ValueError(
                "This cache holds windows, which overlap, so its parts would share rows. "
                "Split before caching, or cache before calling windows()."
            )
        if ordered and stratify is not False:
            raise ValueError(
                "ordered cuts in time, which leaves stratify no choice. Pass one of them."
            )
        if view.window and not ordered and groups is None:
            raise ValueError(
                "Windows overlap, so a random split would leak rows from one part into another. "
                "Pass ordered=True, or groups."
            )
        self._seed = recipe.options.seed if random_state is None else draw_seed(random_state)
        self._ordered = ordered
        self._by_clock = bool(ordered and view.window and view.window.times)
        self._groups = None if groups is None else codes(recipe, groups, "groups")
        if view.window and groups is None and len(view.window.series.edges) > 2:
            self._groups = view.window.series.group_at(as_array(view.starts))
        if repeats and groups is None:
            self._groups = factorize(Column(rows))
        self._strata = None
        if stratify is True or _names_label(recipe, stratify):
            self._strata = class_of_each_item(recipe, "stratify", stratify).astype(np.int32) + 1
        elif stratify is not False:
            self._strata = codes(recipe, stratify, "stratify")

    def split(self, fractions: Sequence[float]) -> list[Recipe]:
        parts = self._deal(shares(fractions))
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
        for at in range(len(parts) - 1) if view.window else ():
            touching = (unfinished if self._by_clock else overlapping)(
                view, parts[at], np.concatenate(parts[at + 1 :])
            )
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
        groups = np.unique(part.window.series.group_at(as_array(part.starts)))
        return replace(part, window=replace(part.window, own_groups=groups))

    def _require_rows(self, sizes: Any) -> None:
        if not min(sizes):
            raise DataError(
                f"These {len(self._view)} rows leave a part empty. Use fewer or larger parts."
            )
