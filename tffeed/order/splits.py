"""Deal items to disjoint parts: at random, by class, by group or in time."""

from collections.abc import Sequence

import numpy as np

from tffeed.core.keys import Array
from tffeed.order.random import permutation
from tffeed.order.segments import as_array
from tffeed.order.views import View


def bounds_of(fractions: Sequence[float]) -> Array:
    """Where between 0 and 1 one part ends and the next begins."""
    bounds: Array = np.cumsum(fractions)[:-1] / sum(fractions)
    return bounds


def deal(
    n: int,
    fractions: Sequence[float],
    seed: int | None,
    strata: Array | None,
    groups: Array | None,
) -> Array:
    """The part that each item goes to. Without a seed, the parts follow each other in time."""
    bounds = bounds_of(fractions)
    if seed is None:
        return _in_time(np.zeros(n, np.int8) if groups is None else groups, bounds)
    if groups is not None:
        return _by_group(groups, bounds, seed, strata)
    order = permutation(n, "split", seed)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    # Each part takes evenly spaced items of this order, and so its share of every class.
    parts = np.full(n, len(bounds), np.min_scalar_type(len(fractions)))
    if len(set(fractions)) == 1:
        parts[order] = np.arange(n) % len(fractions)
        return parts
    for part, size in enumerate(np.diff(np.rint(bounds * n).astype(np.int64), prepend=0)):
        taken = (2 * np.arange(size) + 1) * len(order) // max(2 * size, 1)
        parts[order[taken]] = part
        order = np.delete(order, taken)
    return parts


def _in_time(groups: Array, bounds: Array) -> Array:
    sizes = np.bincount(groups)
    ranks = np.empty(len(groups), np.int64)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    ranks[np.argsort(groups, kind="stable")] = np.arange(len(groups)) - starts
    return np.searchsorted(bounds, (ranks + 0.5) / sizes[groups])


def _by_group(groups: Array, bounds: Array, seed: int, strata: Array | None) -> Array:
    sizes = np.bincount(groups)
    if len(sizes) <= len(bounds):
        raise ValueError(f"{len(sizes)} groups cannot fill {len(bounds) + 1} parts.")
    order = permutation(len(sizes), "groups", seed)
    if strata is not None:
        order = _interleave(order, sizes, _commonest(groups, strata))
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(groups)
    # However uneven the groups are, every part gets at least one.
    least = np.arange(1, len(bounds) + 1)
    spare = np.clip(np.searchsorted(middles, bounds) - least, 0, len(sizes) - len(bounds) - 1)
    parts = np.empty(len(sizes), np.int64)
    cuts = np.maximum.accumulate(spare) + least
    parts[order] = np.searchsorted(cuts, np.arange(len(sizes)), side="right")
    return parts[groups]


def _commonest(groups: Array, strata: Array) -> Array:
    """The most frequent stratum in each group."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(groups.astype(np.int64) * width + strata, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    commonest: Array = pairs[np.unique(pairs // width, return_index=True)[1]] % width
    return commonest


def _interleave(order: Array, sizes: Array, strata: Array) -> Array:
    """Reorder groups so that every stretch has about the same mix of strata."""
    order = order[np.argsort(strata[order], kind="stable")]
    totals = np.bincount(strata, sizes)
    before = (np.cumsum(totals) - totals)[strata[order]]
    progress = (np.cumsum(sizes[order]) - sizes[order] / 2 - before) / totals[strata[order]]
    return order[np.argsort(progress, kind="stable")]


def at_moments(view: View, fractions: Sequence[float]) -> Array:
    """The part of each window, by when it begins. The cuts are the same for all groups."""
    begins, bounds = _times(view, 0), bounds_of(fractions)
    ranks = np.rint(bounds * len(view)).astype(np.int64).clip(max=len(view) - 1)
    return np.searchsorted(np.partition(begins, ranks)[ranks], begins, side="right")


def unfinished(view: View, items: Array, later: Array) -> Array:
    """Which of these windows are not over before the first of the `later` ones begins."""
    assert view.window is not None
    ends = _times(view.subset(items), view.window.span - 1)
    return np.asarray(ends >= _times(view.subset(later), 0).min())


def _times(view: View, step: int) -> Array:
    assert view.window is not None and view.window.times is not None
    return view.window.times.values[view.window.series.rows_at(as_array(view.starts) + step)]


def overlapping(view: View, items: Array, others: Array) -> Array:
    """Which of a windowed view's `items` share a row with any of `others`."""
    assert view.window is not None
    starts, span = as_array(view.starts), view.window.span
    own, taken = starts[items], np.sort(starts[others])
    touching: Array = np.searchsorted(taken, own + span) > np.searchsorted(taken, own - span + 1)
    return touching
