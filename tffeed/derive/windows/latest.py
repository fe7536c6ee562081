"""Each group's last window, with what is known of the steps after it: what a forecast needs."""

from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.core.errors import DataError, listing
from tffeed.core.keys import Array
from tffeed.core.rows import Rows, join
from tffeed.derive.construct import over
from tffeed.derive.windows.coming import Coming
from tffeed.derive.windows.cutting import warn_of_short_groups
from tffeed.order.views import View, Window
from tffeed.run.recipe import Recipe
from tffeed.run.scan import scan
from tffeed.run.windowing import Windowing
from tffeed.stores.encoded import EncodedStore


def latest(recipe: Recipe, future: Any) -> Recipe:
    window, asked = recipe.window, recipe.windowing
    if window is None or asked is None:
        raise ValueError(
            "latest() gives the last window of each series. Call it on the result of windows(), "
            "before any cache()."
        )
    if future is None and asked.future:
        raise ValueError(
            f"These windows show {listing(asked.future)} for {window.ahead} steps ahead. Pass "
            "latest() a frame that holds them for the coming steps."
        )
    if future is not None and not asked.future:
        raise ValueError("These windows have no future columns. Name them in windows(future=).")
    groups = _long_enough(window)
    starts = window.series.edges[groups + 1] - window.length
    _refuse_gaps(window, asked, groups, starts)
    last = replace(recipe, part=View(starts, replace(window, horizon=None, ahead=0)))
    past = [path for path, source in recipe.sources.items() if source.steps == "past"]
    columns, positions = join(list(scan(last, past, "Reading windows")))
    if future is not None:
        columns = columns | Coming(future, window, asked, groups).encoded(recipe)
    store = EncodedStore(recipe.schema_of_rows, Rows(columns, positions))
    store.spacing, store.inherits = "overlapping", True
    return over(store, recipe)


def _long_enough(window: Window) -> Array:
    sizes = np.diff(window.series.edges)
    groups = np.arange(len(sizes)) if window.own_groups is None else window.own_groups
    short = sizes[groups] < window.length
    warn_of_short_groups(window, groups[short], window.length)
    long: Array = groups[~short]
    return long


def _refuse_gaps(window: Window, asked: Windowing, groups: Array, starts: Array) -> None:
    if window.times is None or asked.step is None:
        return
    rows = window.rows(starts, "past")
    before, after = (window.times.take(own.ravel()) for own in (rows[:, :-1], rows[:, 1:]))
    if len(gaps := np.flatnonzero(~asked.step.follows(before, after))):
        at = int(gaps[0])
        raise DataError(
            f"The last window{window.of_group(groups[at // (window.length - 1)])} crosses a gap: "
            f"{after.show(at)} comes after {before.show(at)}, and the step is {asked.step}. "
            "Fill the gap, or leave such series out with subset() before windows()."
        )
