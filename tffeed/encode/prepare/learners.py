"""One learner for each rule. It sees a column a chunk at a time, merges with others, gives a step.

Learners are picklable, so that each chunk can be learnt from where it is read.
"""

import copy
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.preparing import Category, Number
from tffeed.encode.columns import parsing
from tffeed.encode.columns.faults import show
from tffeed.encode.prepare.ops import NUMPY
from tffeed.encode.prepare.steps import DAY, Calendar, Lookup, Scaling, Step, signed_log
from tffeed.encode.prepare.totals import Counts, Median, Moments

MOST_VALUES = 1_000_000  # In a vocabulary without max_size.
_MANY_ROWS, _NEARLY_ALL = 1_000, 0.9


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


def _spread(moments: Moments, unit: float = 1) -> tuple[Array, Array]:
    """Means and deviations. Rounding must not give a constant column either of its own."""
    constant = moments.min == moments.max
    deviation = np.sqrt(moments.variance)
    return (
        np.where(constant, moments.min, moments.mean),
        np.where(constant | (deviation == 0), unit, deviation),
    )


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
        shift, scale = _spread(moments)
        if rule.scale == "minmax":
            shift, scale = moments.min, moments.max - moments.min
            scale[scale == 0] = 1
        elif rule.scale is None:
            shift, scale = np.zeros(self._width), np.ones(self._width)
        if not np.isfinite([shift, scale]).all():
            raise DataError(
                f'{self._name} has values too large to scale. Clip them, or use scale="log".'
            )
        return Scaling(
            tuple(shift.tolist()),
            tuple(scale.tolist()),
            log=rule.scale == "log",
            fill=None if fill is None else tuple(fill.tolist()),
            marked=() if fill is None else tuple(np.flatnonzero(seen.missing).tolist()),
        )

    def _fill(self) -> Array | None:
        if self._median:
            return self._median.result()
        if self._rule.impute == "mean":
            return _spread(self._moments)[0]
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
        if not self._moments.count.all():
            raise _no_value(self._name)
        shift, scale = _spread(self._moments, DAY)
        return Calendar(shift.item(), scale.item())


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
            column, counts = _counted(column)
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
        return Lookup(tuple(map(_as_text, ranked.to_pylist())))

    @property
    def distinct(self) -> int:
        return self._counts.reaching(1)

    def _check_size(self, at_end: bool = False) -> None:
        if self._rule.max_size is None and (at_end or self._counts.distinct > self._checked):
            self._checked = self._counts.distinct
            if self._counts.reaching(self._rule.min_count) > MOST_VALUES:
                raise _TooMany(
                    f"{self._name} has more than {MOST_VALUES:,} distinct values, the limit of a "
                    "vocabulary. Keep the most frequent with Category(max_size=...) in prepare, "
                    "or leave it out with columns=."
                )


class _TooMany(DataError):
    pass


def _counted(column: Column) -> tuple[Column, Array]:
    """A text column, and how often each of its words occurs. A gap does not count."""
    column = column.compact()
    counts = np.bincount(column.values.ravel(), minlength=len(column.words))
    counts[parsing.blank(column.words)] = 0
    return column, counts


def _as_text(value: Any) -> Any:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


@dataclass
class _Likeness:
    """How many values look like one kind, and the row and value of the first that does not."""

    count: int = 0
    stray: tuple[int, str] | None = None

    def add(self, column: Column, counts: Array, alike: Array, positions: Array) -> None:
        strays, first = (counts > 0) & ~alike, None
        if strays.any() and not (self.stray and self.stray[0] < positions[0]):
            early = strays.take(column.values.flat[:256])  # It is nearly always among these.
            at = int((early if early.any() else strays.take(column.values)).argmax())
            row = at // (column.values.size // len(column.values))
            if column.offsets is not None:
                row = int(column.offsets.searchsorted(row, "right")) - 1
            word = column.words[int(column.values.flat[at])].as_py()
            first = int(positions[row]), show(_as_text(word))
        self.merge(_Likeness(int(counts[alike].sum()), first))

    def merge(self, other: "_Likeness") -> None:
        self.count += other.count
        self.stray = min(filter(None, (self.stray, other.stray)), default=None)

    def told(self, words: str = ", but row {} is {}") -> str:
        return "" if self.stray is None else words.format(*self.stray)


class TextLearner:
    """What "auto" does with text: learn it as dates and as categories, and choose at the end."""

    def __init__(self, name: str, key: Any) -> None:
        self._name, self._key, self._present = name, key, 0
        self._numbers, self._dates = _Likeness(), _Likeness()
        self._as_dates = DateLearner(name)
        self._as_category: CategoryLearner | _TooMany = CategoryLearner(name, Category())

    def add(self, column: Column, positions: Array) -> None:
        column, counts = _counted(column)
        words, used = column.words, counts > 0
        self._present += int(counts.sum())
        self._numbers.add(column, counts, parsing.matches(words, parsing.NUMBER), positions)
        dates = parsing.matches(words, parsing.FULL_DATE)
        if dates.any():
            times = parsing.times(words).view(np.int64)
            dates = dates & (times != parsing.NO_TIME)
            self._as_dates.add(Column(times.take(column.values)), positions)
        self._dates.add(column, counts, dates, positions)
        self._count(lambda own: own.count(words.filter(used), counts[used]))

    def merge(self, other: Self) -> None:
        self._present += other._present
        self._numbers.merge(other._numbers)
        self._dates.merge(other._dates)
        self._as_dates.merge(other._as_dates)
        if isinstance(more := other._as_category, _TooMany):
            self._as_category = more
        self._count(lambda own: own.merge(more))

    def step(self) -> Step:
        if self._dates.stray is None:
            return self._as_dates.step()
        self._refuse_lookalikes()
        if isinstance(category := self._as_category, _TooMany):
            raise category
        if self._present >= _MANY_ROWS and category.distinct > _NEARLY_ALL * self._present:
            raise self._unclear(
                f"nearly all distinct ({category.distinct:,} values in {self._present:,}), like "
                f"ids or free text{self._numbers.told(': row {} is {}')}",
                "Leave it out with columns=",
                "Category(min_count=2) or Category(max_size=...)",
            )
        return category.step()

    def _count(self, update: Any) -> None:
        """Any number of distinct dates is fine, so too many values are no error while all are."""
        if isinstance(self._as_category, CategoryLearner):
            try:
                update(self._as_category)
            except _TooMany as error:
                self._as_category = error.with_traceback(None)
        if isinstance(self._as_category, _TooMany) and self._dates.stray:
            self.step()

    def _refuse_lookalikes(self) -> None:
        if 2 * self._numbers.count > self._present:
            raise self._unclear(
                f"{'mostly' if self._numbers.stray else 'all'} numbers{self._numbers.told()}",
                'Convert it with pd.to_numeric(column, errors="coerce")',
                "Number() if all its values are numbers, or Category() if they are codes",
            )
        if 2 * self._dates.count > self._present:
            raise self._unclear(
                f"mostly ISO dates{self._dates.told()}",
                'Convert it with pd.to_datetime(column, errors="coerce")',
                "Date() if all its values are dates, or Category()",
            )

    def _unclear(self, what: str, fix: str, rules: str) -> DataError:
        return DataError(
            f'{self._name} is text that is {what}. "auto" does not guess. {fix}, or name a rule, '
            f"prepare={{{self._key!r}: ...}}: {rules}."
        )
