"""Check the arguments of `windows`, and cut a recipe's rows into them."""

from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.core.arguments import whole
from tffeed.core.errors import listing, warn
from tffeed.core.keys import Array, describe
from tffeed.core.tallies import factorize
from tffeed.derive.beside import one_per_item
from tffeed.derive.windows.timeline import ordered, times_by_row
from tffeed.order.clock import Step, Times, inferred_step, step_of
from tffeed.order.segments import select
from tffeed.order.series import Series, window_starts
from tffeed.order.views import View, Window
from tffeed.run.recipe import Recipe
from tffeed.run.windowing import Windowing
from tffeed.stores.base import Access


def windowing(
    length: int, horizon: Any, stride: int, groups: Any, time: Any, future: Any
) -> Windowing:
    horizon, future = _horizon(horizon), _names(future)
    if future and not np.max(horizon):
        raise ValueError("future covers the steps up to the last horizon, which is 0. Raise it.")
    length, stride = whole("length", length, 1), whole("stride", stride, 1)
    return Windowing(length, horizon, stride, groups, time, None, future)


def _horizon(given: Any) -> int | tuple[int, ...]:
    if not np.ndim(given):
        return whole("horizon", given, 0)
    whole("The number of horizons", len(given), 1)
    return tuple(whole("horizon", each, 0) for each in given)


def _names(given: Any) -> tuple[str, ...]:
    names = () if given is None else [given] if isinstance(given, str | int) else given
    return tuple(dict.fromkeys(map(str, names)))


def cut(recipe: Recipe, asked: Windowing, freq: Any = None) -> Recipe:
    if freq is not None and asked.time is None:
        raise ValueError("freq is the step between times. Pass time with it.")
    _check(recipe, asked)
    items, names = _grouped(recipe, asked.groups)
    series = replace(items, rows=select(recipe.view.starts, items.rows))
    runs, times = series.edges, None
    if asked.time is not None:
        times = times_by_row(recipe, asked.time)
        step = asked.step if freq is None else step_of(freq, times)
        series, runs, step = _in_time(recipe, series, times, step)
        asked = replace(asked, step=step)
    ahead = int(np.max(asked.horizon)) if asked.future else 0
    horizon = asked.horizon if recipe.labels else None
    window = Window(asked.length, horizon, series, ahead, times, names)
    starts = window_starts(runs, window.span, asked.stride)
    longest = np.maximum.reduceat(np.diff(runs), runs.searchsorted(series.edges[:-1]))
    # New data may have come for `latest` alone, which needs no row after a window.
    if len(starts) or not (recipe.store.inherits and longest.max() >= asked.length):
        _check_lengths(window, longest, asked)
    if times is None and not isinstance(items.rows, range):  # They keep the given order.
        starts = starts[np.argsort(items.rows[starts])]
    return replace(recipe, part=View(starts, window), windowing=asked)


def warn_of_short_groups(window: Window, short: Array, rows: int) -> None:
    if len(short):
        warn(
            f"{len(short):,} of the groups give no window, as they lack {rows} rows in a row: "
            f"{listing([window.name_of(group) for group in short[:6]], 5)}. Lower length or "
            "horizon, or drop them."
        )


def _grouped(recipe: Recipe, groups: Any) -> tuple[Series, Array | None]:
    """The recipe's items by group, and each group's value."""
    n = len(recipe.view)
    if groups is None:
        return Series(range(n), np.array([0, n])), None
    column = one_per_item(recipe, groups, "groups")
    items = Series.of(factorize(column))
    return items, column.take(items.rows_at(items.edges[:-1])).array()


def _in_time(
    recipe: Recipe, series: Series, times: Times, step: Step | None
) -> tuple[Series, Array, Step | None]:
    """The series in time order, the edges of its runs, and the step: given, or else found."""
    timeline = ordered(series, times, recipe.store.positions)
    step = step or inferred_step(timeline.pairs)
    return timeline.series, timeline.runs(step), step


def _check(recipe: Recipe, asked: Windowing) -> None:
    if recipe.store.members or recipe.shares:
        raise ValueError("Windows would run from one feeder into the next. Mix their windows.")
    recipe.store.require(Access.BY_CHUNK, "windows")
    recipe.require_index("windows")
    view = recipe.view
    if view.window or view.spacing == "overlapping":
        raise ValueError("This feeder holds windows already. Call windows() on its parent.")
    if view.spacing == "holes" or (view.spacing and asked.groups is None):
        at_random = view.spacing == "holes"
        fix = "Split with ordered=True or by groups." if at_random else "Pass its groups."
        cause = "The split left holes between this part's rows"
        if recipe.errors:
            cause, fix = "Skipped rows left holes", "Mend or drop those in feeder.errors."
        raise ValueError(f"{cause}, and a window would hide them. {fix}")
    for path, field in recipe.fields.items():
        if field.ragged:
            raise ValueError(
                f"windows needs rows of one shape, but those of {describe(path)} vary."
            )


def _check_lengths(window: Window, longest: Array, asked: Windowing) -> None:
    """`longest` is each group's longest run."""
    if longest.max() < window.span:
        gaps = f" without a gap, in steps of {asked.step}" if asked.step else ""
        fix = " If that is not the step, pass freq, or round the times to it." if gaps else ""
        raise ValueError(
            f"A window spans {window.span} rows, but the longest series has {longest.max()}{gaps}. "
            f"Lower length or horizon.{fix}"
        )
    warn_of_short_groups(window, np.flatnonzero(longest < window.span), window.span)
