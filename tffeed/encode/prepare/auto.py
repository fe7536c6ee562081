"""What "auto" does with text: learn it as dates and as categories, and choose at the end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.preparing import Category
from tffeed.encode.columns import parsing
from tffeed.encode.columns.faults import show
from tffeed.encode.prepare.learners import (
    CategoryLearner,
    DateLearner,
    TooManyValues,
    as_text,
    word_counts,
)
from tffeed.encode.prepare.steps import Step

_MANY_ROWS, _NEARLY_ALL = 1_000, 0.9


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
            first = int(positions[row]), show(as_text(word))
        self.merge(_Likeness(int(counts[alike].sum()), first))

    def merge(self, other: "_Likeness") -> None:
        self.count += other.count
        self.stray = min(filter(None, (self.stray, other.stray)), default=None)

    def told(self, words: str = ", but row {} is {}") -> str:
        return "" if self.stray is None else words.format(*self.stray)


class TextLearner:
    def __init__(self, name: str, key: Any) -> None:
        self._name, self._key, self._present = name, key, 0
        self._numbers, self._dates = _Likeness(), _Likeness()
        self._as_dates = DateLearner(name)
        self._as_category: CategoryLearner | TooManyValues = CategoryLearner(name, Category())

    def add(self, column: Column, positions: Array) -> None:
        column, counts = word_counts(column)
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
        if isinstance(more := other._as_category, TooManyValues):
            self._as_category = more
        self._count(lambda own: own.merge(more))

    def step(self) -> Step:
        if self._dates.stray is None:
            return self._as_dates.step()
        self._refuse_lookalikes()
        if isinstance(category := self._as_category, TooManyValues):
            raise category
        if self._present >= _MANY_ROWS and category.distinct > _NEARLY_ALL * self._present:
            raise self._unclear(
                f"nearly all distinct ({category.distinct:,} values in {self._present:,}), like "
                f"ids or free text{self._numbers.told(': row {} is {}')}",
                "Leave it out with columns=",
                "Category(min_count=2) or Category(max_size=...)",
            )
        return category.step()

    def _count(self, update: Callable[[Any], None]) -> None:
        """Any number of distinct dates is fine, so too many values are no error while all are."""
        if isinstance(self._as_category, CategoryLearner):
            try:
                update(self._as_category)
            except TooManyValues as error:
                self._as_category = error.with_traceback(None)
        if isinstance(self._as_category, TooManyValues) and self._dates.stray:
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
