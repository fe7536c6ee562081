"""Rows as series: group after group, each in time order, and cut into runs at its gaps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tffeed.core.keys import Array
from tffeed.order.clock import Step, Times
from tffeed.order.segments import Items, as_positions, select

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

    def in_time(self, times: Times) -> "Series":
        """With each group's rows in time order."""
        rows, edges = self.rows, self.edges
        for first, last in pairwise(np.unique([*self._slice_groups(), len(edges) - 1])):
            start, stop = edges[first], edges[last]
            values = times.values[as_positions(rows[start:stop])]
            backwards = np.flatnonzero(values[1:] < values[:-1]) + start + 1
            if np.isin(backwards, edges[first:last]).all():
                continue
            if rows is self.rows:
                rows = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows.copy()
            assert isinstance(rows, np.ndarray)
            order = np.argsort(values.view(np.int64) if times.kind != "numbers" else values)
            groups = np.arange(last - first, dtype=np.min_scalar_type(last - first))
            groups = groups.repeat(np.diff(edges[first : last + 1]))
            rows[start:stop] = rows[start:stop][order[np.argsort(groups[order], kind="stable")]]
        return replace(self, rows=rows)

    def neighbours(self, times: Times) -> Iterator[tuple[Array, Times, Times]]:
        """In slices: each place but a group's first, the time before it, and its own."""
        for start in range(1, len(self.rows), _SLICE):
            stop = min(start + _SLICE, len(self.rows))
            own = times.take(as_positions(self.rows[start - 1 : stop]))
            inner = np.ones(stop - start, bool)
            inner[self.edges[slice(*self.edges.searchsorted([start, stop]))] - start] = False
            at = np.flatnonzero(inner)
            yield at + start, own.take(at), own.take(at + 1)

    def pairs(self, times: Times) -> Iterator[tuple[Times, Times]]:
        return ((before, after) for _, before, after in self.neighbours(times))

    def runs(self, times: Times, step: Step | None) -> Array:
        """The edges of the stretches without a gap."""
        gaps = [at[~step.follows(a, b)] for at, a, b in self.neighbours(times)] if step else []
        return np.sort(np.concatenate([self.edges, *gaps]))

    def rows_at(self, places: Array) -> Array:
        return select(self.rows, places)

    def _slice_groups(self) -> Array:
        return self.group_at(np.arange(0, len(self.rows), _SLICE))


def window_starts(runs: Array, span: int, stride: int) -> Array:
    """Every `stride`-th place of each run at which `span` rows fit."""
    counts = np.maximum((np.diff(runs) - span) // stride + 1, 0)
    firsts, counts = runs[:-1][counts > 0], counts[counts > 0]
    lasts = firsts + (counts - 1) * stride
    starts = np.full(counts.sum(), stride)  # The distances between them, summed up in place.
    starts[np.cumsum(counts) - counts] = firsts - np.append(0, lasts)[:-1]
    return np.cumsum(starts, out=starts)
