"""Summaries of values that are built a chunk at a time, and merged across chunks and workers.

Numbers come as a matrix with one column for each position, and NaN for a gap.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tffeed.core.keys import Array

_TILE_VALUES = 1 << 16  # As float64, they stay in the CPU's cache from one reduction to the next.
_SAMPLE = 1 << 16  # Its median is off by 0.2% in rank at one standard deviation, or less.


class Moments:
    """Parts are merged by their means and squared deviations, which large offsets do not upset."""

    def __init__(self, width: int) -> None:
        self.count, self.missing = np.zeros(width, np.int64), np.zeros(width, np.int64)
        self.mean, self._squares = np.zeros(width), np.zeros(width)
        self.min, self.max = np.full(width, np.nan), np.full(width, np.nan)

    @property
    def variance(self) -> Array:
        variance: Array = self._squares / np.where(self.count > 0, self.count, np.nan)
        return variance

    def add(self, values: Array) -> None:
        rows = max(64, _TILE_VALUES // max(1, len(self.count)))
        for start in range(0, len(values), rows):
            # One long row for each position: NumPy reduces a short last axis slowly.
            self._add_tile(np.ascontiguousarray(values[start : start + rows].T, np.float64))

    def merge(self, other: "Moments") -> None:
        self.missing += other.missing
        self._absorb(other.count, other.mean, other._squares, other.min, other.max)

    def fill(self, value: Array) -> None:
        """Count every gap as this value."""
        extreme = np.where(self.missing > 0, value, np.nan)
        self._absorb(self.missing, value, 0, extreme, extreme)
        self.missing = np.zeros_like(self.missing)

    @np.errstate(invalid="ignore", over="ignore")  # Infinite values have no variance.
    def _add_tile(self, values: Array) -> None:
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        total, gaps = values.sum(axis=1), None
        count = np.full(len(values), values.shape[1])
        if np.isnan(total).any():
            gaps = np.flatnonzero(np.isnan(values))
            count -= np.bincount(gaps // values.shape[1], minlength=len(values))
            values = values.copy()
            values.ravel()[gaps] = 0
            total = values.sum(axis=1)
        mean = total / np.maximum(count, 1)
        values = values - mean[:, None]
        if gaps is not None:
            values.ravel()[gaps] = 0
        self.missing += values.shape[1] - count
        self._absorb(count, mean, np.einsum("ij,ij->i", values, values), low, high)

    @np.errstate(invalid="ignore", over="ignore")
    def _absorb(self, count: Array, mean: Array, squares: Any, low: Array, high: Array) -> None:
        shift, share = mean - self.mean, count / np.maximum(self.count + count, 1)
        self._squares += squares + shift * (self.count * share) * shift
        self.mean += shift * share
        self.count += count
        self.min, self.max = np.fmin(self.min, low), np.fmax(self.max, high)


class _Points(NamedTuple):
    """Values that stand for others. All those of one position stand for equally many."""

    values: Array
    weights: Array


class Median:
    """Exact if asked to be, and for few values. Else within 1% in rank, in bounded memory.

    A level that outgrows its room is thinned to evenly ranked points, which join the next. Each
    level moves a rank by half a point's share at most, and holds four times the values or more.
    """

    def __init__(self, width: int, exact: bool) -> None:
        self._width, self._exact = width, exact
        self._room = min(max((1 << 20) // max(1, width), 2048), 1 << 16)
        self._levels: list[list[_Points]] = [[]]

    def add(self, values: Array) -> None:
        """If it is exact it keeps `values`, which must then stay as they are."""
        kept = self._exact or len(values) > self._room  # The latter are thinned at once.
        self._levels[0].append(_Points(values if kept else values.copy(), np.ones(self._width)))
        self._settle()

    def merge(self, other: "Median") -> None:
        self._levels += [[] for _ in other._levels[len(self._levels) :]]
        for own, more in zip(self._levels, other._levels, strict=False):
            own += more
        self._settle()

    def result(self) -> Array:
        """NaN for a position without values."""
        if len(self._levels) > 1:
            everything = [points for level in self._levels for points in level]
            return self._thinned(everything, 1, given=False).values[0]  # type: ignore[no-any-return]
        return np.array([_middle(_present(self._levels[0], at)) for at in range(self._width)])

    def _settle(self) -> None:
        for height, level in enumerate(() if self._exact else self._levels):
            if sum(len(points.values) for points in level) > self._room:
                if level is self._levels[-1]:
                    self._levels.append([])
                size = max(512, self._room // 16)
                self._levels[height + 1].append(self._thinned(level, size, given=not height))
                level.clear()

    def _thinned(self, parts: list[_Points], size: int, given: bool) -> _Points:
        """`given` says that each value stands only for itself."""
        thinned = _Points(np.full((size, self._width), np.nan), np.zeros(self._width))
        ranks = (np.arange(size) + 0.5) / size
        for at in range(self._width):
            values = _present(parts, at)
            if not len(values):
                continue
            if given:
                total, values = len(values), np.sort(_sample(values))
                picks = (ranks * len(values)).astype(np.intp)
            else:
                counts = [np.count_nonzero(~np.isnan(part.values[:, at])) for part in parts]
                order = values.argsort()
                below = np.repeat([part.weights[at] for part in parts], counts)[order].cumsum()
                total, picks = below[-1], order[below.searchsorted(ranks * below[-1])]
            thinned.values[:, at], thinned.weights[at] = values[picks], total / size
        return thinned


def _present(parts: list[_Points], at: int) -> Array:
    """One position's values without gaps. They may be a view."""
    columns = [part.values[:, at] for part in parts]
    values = columns[0] if len(columns) == 1 else np.concatenate([np.empty(0, "f4"), *columns])
    gaps = np.isnan(values)
    return values[~gaps] if gaps.any() else values


def _sample(values: Array) -> Array:
    """Of many values, one from each stretch, drawn so that no period in the data can bias them."""
    return values if len(values) < 2 * _SAMPLE else values.take(_places(len(values)), mode="clip")


@lru_cache(maxsize=4)
def _places(length: int) -> Array:
    places = np.random.default_rng(length).random(_SAMPLE) + np.arange(_SAMPLE)
    return (places * (length / _SAMPLE)).astype(np.intp)


def _middle(values: Array) -> float:
    if not len(values):
        return np.nan
    half = len(values) // 2
    values = np.partition(values, half)  # Only with one index does NumPy use its vector code.
    low, high = float(values[half] if len(values) % 2 else values[:half].max()), float(values[half])
    return (low + high) / 2


class Counts:
    """How often each value occurs. Values are Arrow arrays of one type."""

    def __init__(self) -> None:
        self._tables: list[Any] = []
        self.distinct = 0  # As of the last time that the tables were added up.
        self._waiting = 0

    def add(self, values: Any, counts: Array) -> None:
        """A value may come more than once."""
        self._append([pa.table({"value": values, "count": counts})])

    def merge(self, other: "Counts") -> None:
        self._append(other._tables)

    def ranked(self, min_count: int, most: int | None) -> Any:
        """The most frequent values first, and equally frequent ones in their own order."""
        table = self._total()
        table = table.filter(table["count"].to_numpy() >= min_count)
        return table.sort_by([("count", "descending"), ("value", "ascending")])["value"][:most]

    def reaching(self, min_count: int) -> int:
        """How many values occur that often."""
        return int(np.count_nonzero(self._total()["count"].to_numpy() >= min_count))

    def _append(self, tables: list[Any]) -> None:
        self._tables += tables
        self._waiting += sum(len(table) + 256 for table in tables)  # Small ones cost memory too.
        if self._waiting > max(self.distinct, 1 << 16):  # So each value is hashed a few times only.
            self._total()

    def _total(self) -> Any:
        if self._waiting:
            groups = pa.concat_tables(self._tables).group_by("value", use_threads=False)
            total = groups.aggregate([("count", "sum")]).select(["value", "count_sum"])
            self._tables = [total.rename_columns(["value", "count"])]
            self.distinct, self._waiting = len(total), 0
        return self._tables[0]
