"""Split a stream by a hash, since its rows have no positions to pick them by."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tffeed.core.arguments import split_fractions, whole
from tffeed.derive.construct import with_options
from tffeed.order.splits import bounds_of
from tffeed.run.recipe import Recipe
from tffeed.stores.base import Access
from tffeed.stores.stream.sieve import Sieve

_MOST_FOLDS = 10_000


class HashSplitter:
    def __init__(
        self, recipe: Recipe, stratify: Any, groups: Any, ordered: bool, seed: int
    ) -> None:
        if recipe.store.access < Access.AGAIN:
            raise ValueError(
                "Each part of a split reads the stream for itself, but this is a one-shot "
                "iterator. Pass a function that returns it, or use feeder.cache()."
            )
        if ordered or stratify is not None:
            recipe.store.require(Access.BY_CHUNK, "ordered" if ordered else "stratify")
        if not isinstance(groups, str | int | None):
            raise ValueError(
                "On a stream, groups must be the name of a column. For an array, use "
                "feeder.cache()."
            )
        if recipe.shard.workers > 1 or recipe.options.last_batch == "roll_over":
            raise ValueError(
                "The parts of a stream have no known length, which shards and roll_over need. "
                "Split first and give each part its n_samples, or use feeder.cache()."
            )
        if groups is not None:
            recipe.store.address_of(groups, "groups")
        self._recipe = with_options(recipe, {"n_samples": None}) if recipe.n_items else recipe
        self._groups, self._seed = groups, seed

    def split(self, fractions: Sequence[float]) -> list[Recipe]:
        return [self._part(fractions, [part]) for part in range(len(split_fractions(fractions)))]

    def folds(self, k: int) -> Iterator[list[Recipe]]:
        folds = range(whole("k", k, 2, _MOST_FOLDS))
        pairs = (([other for other in folds if other != fold], [fold]) for fold in folds)
        return ([self._part([1] * k, own) for own in pair] for pair in pairs)

    def _part(self, fractions: Sequence[float], stretches: list[int]) -> Recipe:
        sieve = Sieve(self._seed, tuple(bounds_of(fractions)), tuple(stretches), self._groups)
        return replace(self._recipe, sieves=(*self._recipe.sieves, sieve))
