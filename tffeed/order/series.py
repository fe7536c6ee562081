"""Rows as series: group after group, each in time order, and cut into runs at its gaps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tffeed.core.keys import Array
from tffeed.order.clock import Step, Times
from tffeed.order.segments import Items, as_array, as_positions, select

_SLICE = 1 << 16  # Rows worked on at once, so that the temporary arrays stay small.


@dataclass(frozen=True, eq=False)
class Series:
    rows: Items  # The table's rows, group after group.
    edges: Array  # Group g is rows[edges[g]:edges[g + 1]].

    @classmethod
    def of(cls, groups: Array) -> "Series":
        """From each row's code from 0."""
        rows: Items = range(len(groups))
        if (groups[1:] < groups[:-1]).any():
            rows = np.argsort(groups, kind="stable")
            groups = groups[rows]
        changes = np.flatnonzero(groups[1:] != groups[:-1]) + 1
        return cls(rows, np.concatenate([[0], changes, [len(rows)]]))

    def group_at(self, places: Array) -> Array:
        return self.edges.searchsorted(places, side="right") - 1

    def rows_at(self, places: Array) -> Array:
        return select(self.rows, places)


@dataclass(frozen=True, eq=False)
class Timeline:
    """A series in time order. Its times are gathered once, since their rows may lie far apart."""

    series: Series
    times: Times  # By place in the series.

    @classmethod
    def of(cls, series: Series, times: Times) -> "Timeline":
        """`times` are those of the table's rows."""
        rows, edges, values = series.rows, series.edges, times.values[as_positions(series.rows)]
        firsts = series.group_at(np.arange(0, len(rows), _SLICE))
        for first, last in pairwise(np.unique([*firsts, len(edges) - 1])):
            own = slice(edges[first], edges[last])
            if (order := _time_order(values[own], edges[first : last + 1] - own.start)) is None:
                continue
            if rows is series.rows:  # Copy what is not ours to write to.
                is_view = isinstance(rows, range)
                rows, values = as_array(rows).copy(), values.copy() if is_view else values
            assert isinstance(rows, np.ndarray)
            rows[own], values[own] = rows[own][order], values[own][order]
        wall = None if times.wall is None else times.wall[as_positions(rows)]
        return cls(replace(series, rows=rows), Times(values, times.zone, wall))

    def neighbours(self) -> Iterator[tuple[Array, Times, Times]]:
        """In slices: each place but a group's first, the time before it, and its own."""
        edges = self.series.edges
        for start in range(1, edges[-1], _SLICE):
            stop = min(start + _SLICE, edges[-1])
            inner = np.ones(stop - start, bool)
            inner[edges[slice(*edges.searchsorted([start, stop]))] - start] = False
            before, after = (self.times.take(slice(start - back, stop - back)) for back in (1, 0))
            yield np.arange(start, stop)[inner], before.take(inner), after.take(inner)

    def pairs(self) -> Iterator[tuple[Times, Times]]:
        return ((before, after) for _, before, after in self.neighbours())

    def runs(self, step: Step | None) -> Array:
        """The edges of the stretches without a gap."""
        gaps = [at[~step.follows(a, b)] for at, a, b in self.neighbours()] if step else []
        return np.sort(np.concatenate([self.series.edges, *gaps]))


def _time_order(times: Array, edges: Array) -> Array | None:
    """The order that sorts each group's times, or None if they are sorted."""
    times, sizes = times.view(np.int64) if times.dtype.kind in "mM" else times, np.diff(edges)
    backwards = times[1:] < times[:-1]
    backwards[edges[1:-1] - 1] = False
    if not (count := np.count_nonzero(backwards)):
        return None
    if count == len(times) - len(sizes):  # Newest first.
        return np.asarray(np.repeat(edges[:-1] + edges[1:] - 1, sizes) - np.arange(len(times)))
    order = np.argsort(times)
    groups = np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))).repeat(sizes)
    return order[np.argsort(groups[order], kind="stable")]


def window_starts(runs: Array, span: int, stride: int) -> Array:
    """Every `stride`-th place of each run at which `span` rows fit."""
    counts = np.maximum((np.diff(runs) - span) // stride + 1, 0)
    firsts, counts = runs[:-1][counts > 0], counts[counts > 0]
    lasts = firsts + (counts - 1) * stride
    starts = np.full(counts.sum(), stride)  # The distances between them, summed up in place.
    starts[np.cumsum(counts) - counts] = firsts - np.append(0, lasts)[:-1]
    return np.cumsum(starts, out=starts)
