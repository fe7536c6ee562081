"""Subsets and windows: which rows of a table make up each of a feeder's items."""

from dataclasses import dataclass, replace

import numpy as np

from tffeed.core.keys import Array, Spacing
from tffeed.order.segments import Items, as_array, select


@dataclass(frozen=True, eq=False)
class Window:
    length: int
    horizon: int | tuple[int, ...] | None  # None without labels.
    sequence: Items  # The table's rows, group after group. Windows are stretches of it.
    group_starts: Array

    @property
    def span(self) -> int:
        """The rows from a window's first input to its last label."""
        return self.length + (0 if self.horizon is None else int(np.max(self.horizon)))

    def axes(self, role: str | int) -> tuple[int, ...]:
        """The axes that a window puts before each row's own."""
        return self._offsets(role).shape

    def rows(self, starts: Array, role: str | int) -> Array:
        return select(self.sequence, np.add.outer(starts, self._offsets(role)))

    def _offsets(self, role: str | int) -> Array:
        if role == "x":
            return np.arange(self.length)
        return np.asarray(np.add(self.horizon or 0, self.length - 1))


@dataclass(frozen=True, eq=False)
class View:
    """Item i is the row `starts[i]`, or the window that begins there in `window.sequence`."""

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
        return starts if self.window is None else select(self.window.sequence, starts)

    def rows(self, items: Items, role: str | int) -> Items:
        """The rows that give the items their x, y or weight, with a window's axes."""
        starts = select(self.starts, items)
        return starts if self.window is None else self.window.rows(as_array(starts), role)

    def rows_spanned(self, items: Items) -> Array:
        """Every row that the items touch, sorted, each once."""
        rows = _distinct(as_array(select(self.starts, items)))
        if self.window is None:
            return rows
        fresh = np.minimum(np.diff(rows, append=rows[-1] + self.window.span), self.window.span)
        covered = np.repeat(rows - (np.cumsum(fresh) - fresh), fresh) + np.arange(fresh.sum())
        return _distinct(select(self.window.sequence, covered))

    def by_chunk(self, edges: Array) -> tuple[Array, Items]:
        """The items sorted by the chunk that they start in, after the edges between them."""
        if self.whole:
            return edges, range(len(self))
        rows = self.first_rows()
        if is_ascending(rows):
            return np.searchsorted(rows, edges), range(len(self))
        items = np.argsort(rows, kind="stable")
        return np.searchsorted(rows[items], edges), items

    def windows(
        self, length: int, horizon: int | tuple[int, ...] | None, stride: int, groups: Array | None
    ) -> "View":
        sequence, sizes = self.starts, np.array([len(self)])
        if groups is not None:
            sequence = select(sequence, np.argsort(groups, kind="stable"))
            sizes = np.bincount(groups)
        window = Window(length, horizon, sequence, np.cumsum(sizes) - sizes)
        counts = np.maximum((sizes - window.span) // stride + 1, 0)
        if not counts.any():
            raise ValueError(
                f"A window spans {window.span} rows, but the longest series has {sizes.max()}. "
                "Lower length or horizon."
            )
        if groups is None:
            return View(np.arange(counts[0]) * stride, window)
        ranks = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        starts = np.repeat(window.group_starts, counts) + ranks * stride
        given_order = np.argsort(np.argsort(groups, kind="stable")[starts])
        return View(starts[given_order], window)


def is_ascending(values: Array) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _distinct(values: Array) -> Array:
    if is_ascending(values):
        return values
    values = np.sort(values)
    distinct: Array = values[np.diff(values, prepend=-1) != 0]
    return distinct
