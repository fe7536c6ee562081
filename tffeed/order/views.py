"""Subsets and windows: which rows of a table make up each of a feeder's items."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tffeed.core.column import ranges
from tffeed.core.keys import Array, Spacing
from tffeed.order.clock import Times
from tffeed.order.segments import Items, as_array, select
from tffeed.order.series import Series

Steps = Literal["past", "future", "labels"]


@dataclass(frozen=True, eq=False)
class Window:
    length: int
    horizon: int | tuple[int, ...] | None  # None without labels.
    series: Series  # Windows are stretches of its rows.
    ahead: int = 0  # The steps after a window whose future columns it shows.
    times: Times | None = None  # Of the table's rows.
    names: Array | None = None  # Each group's value.
    own_groups: Array | None = None  # Those that a split gave this part, if not all.

    @property
    def span(self) -> int:
        """The rows from a window's first input to the last that it uses."""
        return self.length + max(self.ahead, int(np.max(self.horizon or 0)))

    def axes(self, steps: Steps) -> tuple[int, ...]:
        """The axes that a window puts before each row's own."""
        return self._offsets(steps).shape

    def rows(self, starts: Array, steps: Steps) -> Array:
        return self.series.rows_at(np.add.outer(starts, self._offsets(steps)))

    def name_of(self, group: int) -> Any:
        [name] = [None] if self.names is None else self.names[group : group + 1].tolist()
        return name.decode(errors="replace") if isinstance(name, bytes) else name

    def of_group(self, group: int) -> str:
        """For a message: " of 'north'", or nothing without groups."""
        return "" if self.names is None else f" of {self.name_of(group)!r}"

    def _offsets(self, steps: Steps) -> Array:
        if steps == "labels":
            return np.asarray(np.add(self.horizon or 0, self.length - 1))
        return np.arange(self.length) if steps == "past" else self.length + np.arange(self.ahead)


@dataclass(frozen=True, eq=False)
class View:
    """Item i is the row `starts[i]`, or the window that begins there in `window.series`."""

    starts: Items
    window: Window | None = None
    spacing: Spacing = None

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def whole(self) -> bool:
        return isinstance(self.starts, range) and self.window is None

    def subset(self, items: Array) -> "View":
        return replace(self, starts=select(self.starts, items))

    def first_rows(self, items: Items | None = None) -> Array:
        starts = as_array(self.starts if items is None else select(self.starts, items))
        return starts if self.window is None else self.window.series.rows_at(starts)

    def groups(self) -> Array:
        """The group of each window."""
        assert self.window is not None
        return self.window.series.group_at(as_array(self.starts))

    def rows(self, items: Items, steps: Steps) -> Items:
        """The rows that give the items those steps, with a window's axes."""
        starts = select(self.starts, items)
        return starts if self.window is None else self.window.rows(as_array(starts), steps)

    def rows_spanned(self, items: Items) -> Array:
        """Every row that the items touch, sorted, each once."""
        rows = _distinct(as_array(select(self.starts, items)))
        if self.window is None:
            return rows
        fresh = np.minimum(np.diff(rows, append=rows[-1] + self.window.span), self.window.span)
        return _distinct(self.window.series.rows_at(ranges(rows, fresh)))

    def by_chunk(self, edges: Array) -> tuple[Array, Items]:
        """The items sorted by the chunk that they start in, after the edges between them."""
        if self.whole:
            return edges, range(len(self))
        rows = self.first_rows()
        if is_ascending(rows):
            return np.searchsorted(rows, edges), range(len(self))
        items = np.argsort(rows, kind="stable")
        return np.searchsorted(rows[items], edges), items


def is_ascending(values: Array) -> bool:
    return bool((values[1:] > values[:-1]).all())


def has_repeats(values: Array) -> bool:
    return len(_distinct(values)) < len(values)


def _distinct(values: Array) -> Array:
    if is_ascending(values):
        return values
    values = np.sort(values)
    distinct: Array = values[np.diff(values, prepend=-1) != 0]
    return distinct
