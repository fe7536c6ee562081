"""One learner for each rule. It sees a column a chunk at a time, merges with others, gives a step.

Learners are picklable, so that each chunk can be learnt from where it is read.
"""

import copy
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.preparing import Category, Number
from tffeed.encode.columns import parsing
from tffeed.encode.prepare.ops import NUMPY
from tffeed.encode.prepare.steps import Calendar, Lookup, Scaling, Step, signed_log
from tffeed.encode.prepare.totals import Counts, Median, Moments

MOST_VALUES = 1_000_000  # In a vocabulary without max_size.


class Learner(Protocol):
    def add(self, column: Column, positions: Array) -> None:
        """`positions` are where the column's rows stand in the user's data."""

    def merge(self, other: Self) -> None: ...

    def step(self) -> Step: ...


def _no_value(name: str) -> DataError:
    return DataError(
        f"{name} has no value at all in the rows that prepare learns from. "
        "Leave it out with columns=, or learn from rows that have some."
    )


def _mean(moments: Moments) -> Array:
    """Rounding must not move a constant column's."""
    return np.where(moments.min == moments.max, moments.min, moments.mean)


def _divisor(moments: Moments, spread: Array) -> Array:
    """Infinite for a constant column. A model learns nothing of it, so all values become 0."""
    return np.where((moments.min == moments.max) | (spread == 0), np.inf, spread)


class NumberLearner:
    def __init__(self, name: str, rule: Number, width: int, exact: bool) -> None:
        self._name, self._rule, self._width = name, rule, width
        self._moments = Moments(width)
        self._logs = Moments(width) if rule.scale == "log" else None
        self._median = Median(width, exact) if rule.impute == "median" else None

    def add(self, column: Column, positions: Array) -> None:
        values = column.values.reshape(-1, self._width)
        self._moments.add(values)
        if self._logs:
            self._logs.add(signed_log(NUMPY, values.astype(np.float64, copy=False)))
        if self._median:
            self._median.add(values)

    def merge(self, other: Self) -> None:
        self._moments.merge(other._moments)
        if self._logs and other._logs:
            self._logs.merge(other._logs)
        if self._median and other._median:
            self._median.merge(other._median)

    def step(self) -> Scaling:
        seen, rule = self._moments, self._rule
        if not seen.count.all():
            raise _no_value(self._name + f"[..., {seen.count.argmin()}]" * (self._width > 1))
        fill, moments = self._fill(), copy.deepcopy(self._logs or seen)
        if fill is not None:  # What is scaled is the filled column.
            moments.fill(signed_log(NUMPY, fill) if self._logs else fill)
        if rule.scale is None:
            shift, spread = np.zeros(self._width), np.ones(self._width)
        elif rule.scale == "minmax":
            shift, spread = moments.min, moments.max - moments.min
        else:
            shift, spread = _mean(moments), np.sqrt(moments.variance)
        if not (np.isfinite([shift, spread]).all(axis=0) | (moments.min == moments.max)).all():
            raise DataError(
                f'{self._name} has values too large to scale. Clip them, or use scale="log".'
            )
        return Scaling(
            tuple(shift.tolist()),
            tuple((spread if rule.scale is None else _divisor(moments, spread)).tolist()),
            log=rule.scale == "log",
            fill=None if fill is None else tuple(fill.tolist()),
            marked=() if fill is None else tuple(np.flatnonzero(seen.missing).tolist()),
        )

    def _fill(self) -> Array | None:
        if self._median:
            return self._median.result()
        if self._rule.impute == "mean":
            return _mean(self._moments)
        return None if self._rule.impute is None else np.full(self._width, self._rule.impute)


class DateLearner:
    def __init__(self, name: str) -> None:
        self._name, self._moments = name, Moments(1)

    def add(self, column: Column, positions: Array) -> None:
        times = column.values.reshape(-1, 1)
        self._moments.add(np.where(times == parsing.NO_TIME, np.nan, times))

    def merge(self, other: Self) -> None:
        self._moments.merge(other._moments)

    def step(self) -> Calendar:
        if not (seen := self._moments).count.all():
            raise _no_value(self._name)
        return Calendar(_mean(seen).item(), _divisor(seen, np.sqrt(seen.variance)).item())


class CategoryLearner:
    def __init__(self, name: str, rule: Category) -> None:
        self._name, self._rule, self._counts = name, rule, Counts()
        self._checked = MOST_VALUES
        self.present = 0

    def add(self, column: Column, positions: Array) -> None:
        if column.words is None:
            values = column.values.ravel()
            found = pa.array(values[values != parsing.NO_TIME]).value_counts()
            self.count(found.field("values"), found.field("counts").to_numpy())
        else:
            column, counts = word_counts(column)
            self.count(column.words.filter(counts > 0), counts[counts > 0])

    def count(self, values: Any, counts: Array) -> None:
        values = values.cast(pa.large_binary()) if values.type == pa.large_string() else values
        self._counts.add(values, counts)
        self.present += int(counts.sum())
        self._check_size()

    def merge(self, other: Self) -> None:
        self._counts.merge(other._counts)
        self.present += other.present
        self._check_size()

    def step(self) -> Lookup:
        if not self.present:
            raise _no_value(self._name)
        self._check_size(at_end=True)
        ranked = self._counts.ranked(self._rule.min_count, self._rule.max_size)
        return Lookup(tuple(map(as_text, ranked.to_pylist())))

    @property
    def distinct(self) -> int:
        return self._counts.reaching(1)

    def _check_size(self, at_end: bool = False) -> None:
        if self._rule.max_size is None and (at_end or self._counts.distinct > self._checked):
            self._checked = self._counts.distinct
            if self._counts.reaching(self._rule.min_count) > MOST_VALUES:
                raise TooManyValues(
                    f"{self._name} has more than {MOST_VALUES:,} distinct values, the limit of a "
                    "vocabulary. Keep the most frequent with Category(max_size=...) in prepare, "
                    "or leave it out with columns=."
                )


class TooManyValues(DataError):
    pass


def word_counts(column: Column) -> tuple[Column, Array]:
    """A text column, and how often each of its words occurs. A gap does not count."""
    column = column.compact()
    counts = np.bincount(column.values.ravel(), minlength=len(column.words))
    counts[parsing.blank(column.words)] = 0
    return column, counts


def as_text(value: Any) -> Any:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value
