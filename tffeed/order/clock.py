"""What it means for one time to follow another: a fixed step, months, or a pandas offset."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tffeed.core.column import Positions
from tffeed.core.keys import Array

_HOUR, _DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
_SHORTEST_MONTH = 28 * _DAY - _HOUR


@dataclass(frozen=True, eq=False)
class Times:
    """Dates in UTC, durations or numbers. A date's local time comes from `zone` or `wall`."""

    values: Array
    zone: str | None = None
    wall: Array | None = None

    @property
    def kind(self) -> str:
        return {"M": "dates", "m": "durations"}.get(self.values.dtype.kind, "numbers")

    def take(self, rows: Positions) -> "Times":
        return Times(self.values[rows], self.zone, None if self.wall is None else self.wall[rows])

    def local(self) -> Array:
        if self.zone is None:
            return self.values if self.wall is None else self.wall
        import pandas as pd

        zoned = pd.DatetimeIndex(self.values, tz="UTC").tz_convert(self.zone)
        return np.asarray(zoned.tz_localize(None))

    def show(self, row: int) -> str:
        [value] = self.take(slice(row, row + 1)).local()
        return _shown(value)


Pairs = Callable[[], Iterator[tuple[Times, Times]]]  # Each time, and the next one of its series.


@dataclass(frozen=True)
class Fixed:
    size: Any  # A number or a timedelta64.

    def follows(self, before: Times, after: Times) -> Array:
        steps = _apart(before.values, after.values)
        if steps.dtype.kind == "f":
            return np.asarray(abs(steps - self.size) <= _rounding(after.values, self.size))
        follows: Array = steps == self.size
        if before.kind == "dates" and self.size > _HOUR:  # A clock change moves such steps.
            odd = np.flatnonzero(~follows)
            follows[odd] = after.take(odd).local() - before.take(odd).local() == self.size
        return follows

    def __str__(self) -> str:
        return _shown(self.size)


@dataclass(frozen=True)
class Months:
    count: int

    def follows(self, before: Times, after: Times) -> Array:
        return np.asarray(_months_apart(before, after) == self.count)

    def __str__(self) -> str:
        return f"{self.count} month{'s' * (self.count > 1)}"


@dataclass(frozen=True)
class Offset:
    offset: Any

    def follows(self, before: Times, after: Times) -> Array:
        import pandas as pd

        def next_time(times: Array) -> Array:
            with warnings.catch_warnings():  # Some offsets go time by time.
                warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
                return np.asarray(pd.DatetimeIndex(times) + self.offset)

        return np.asarray(_once_each(next_time, before) == after.local())

    def __str__(self) -> str:
        return repr(self.offset.freqstr)


Step = Fixed | Months | Offset


def step_of(freq: Any, times: Times) -> Step:
    """The step that `freq` names."""
    import pandas as pd

    is_number = isinstance(freq, Real) and not isinstance(freq, np.timedelta64)
    if is_number != (times.kind == "numbers"):
        fits = "a number" if times.kind == "numbers" else 'a pandas offset such as "h" or "B"'
        raise TypeError(f"time holds {times.kind}, so freq must be {fits}, not {freq!r}.")
    if is_number:
        if not freq > 0:
            raise ValueError(f"freq must be positive, not {freq!r}.")
        return Fixed(freq)
    offset = pd.tseries.frequencies.to_offset(
        pd.Timedelta(freq) if isinstance(freq, np.timedelta64) else freq
    )
    if offset.n < 1:
        raise ValueError(f"freq must be positive, not {freq!r}.")
    if isinstance(offset, pd.offsets.Week):  # "W" would mean Sundays only.
        return Fixed(7 * offset.n * _DAY)
    if isinstance(offset, pd.offsets.Tick | pd.offsets.Day):
        return Fixed(np.timedelta64(offset.nanos, "ns"))
    if times.kind != "dates":
        raise TypeError(f"time holds durations, so freq must be a fixed length, not {freq!r}.")
    return Offset(offset)


def inferred_step(pairs: Pairs) -> Step | None:
    """Months, business days or local days if all times fit one, else the commonest step."""
    size = _commonest(_rounded_steps(before, after) for before, after in pairs())
    if size is None:
        return None
    if next(pairs())[0].kind != "dates" or size < _DAY - _HOUR:
        return Fixed(size)
    if size >= _SHORTEST_MONTH and all(_months_apart(*pair).all() for pair in pairs()):
        return Months(int(_commonest(_months_apart(*pair) for pair in pairs())))

    def local_steps() -> Iterator[Array]:
        return (after.local() - before.local() for before, after in pairs())

    if any((steps % _DAY).any() for steps in local_steps()):
        return Fixed(size)
    size = _commonest(local_steps())
    on_weekdays = (_once_each(_is_weekday, own).all() for pair in pairs() for own in pair)
    if size == _DAY and all(on_weekdays):
        import pandas as pd

        return Offset(pd.offsets.BDay())
    return Fixed(size)


def _apart(before: Array, after: Array) -> Array:
    wide = np.int64 if before.dtype.kind in "iu" else None
    return np.asarray(np.subtract(after, before, dtype=wide, casting="unsafe"))


def _rounding(times: Array, size: Any) -> Array:
    """How far a step between floats may be off."""
    return np.asarray(np.minimum(2 * np.spacing(abs(times)) + size / 1000, size / 4))


def _rounded_steps(before: Times, after: Times) -> Array:
    """Steps between floats are rounded to four digits, so that equal ones count as equal."""
    steps = _apart(before.values, after.values)
    if steps.dtype.kind != "f":
        return steps
    unit = 10 ** (np.floor(np.log10(steps, dtype=float)) - 3)
    return np.asarray(np.rint(steps / unit) * unit)


def _commonest(parts: Iterator[Array]) -> Any:
    """Of several that are as common, the least."""
    counts: Counter[Any] = Counter()
    for part in parts:
        plain = part.view(np.int64) if part.dtype.kind == "m" else part  # These sort faster.
        values, own = np.unique(plain, return_counts=True)
        often = np.argsort(-own, kind="stable")[:256]  # Irregular times have no end of steps.
        counts.update(dict(zip(values[often].view(part.dtype), own[often].tolist(), strict=True)))
    return min(counts, key=lambda value: (-counts[value], value), default=None)


def _once_each(function: Callable[[Array], Array], times: Times) -> Array:
    """A function of local times. Calendars are slow, and series share their dates."""
    import pandas as pd

    codes, distinct = pd.factorize(times.local())
    return np.asarray(function(distinct).take(codes, axis=-1))


def _is_weekday(times: Array) -> Array:
    return np.is_busday(times.astype("M8[D]"))


def _months_apart(before: Times, after: Times) -> Array:
    """0 unless both have the same place in their months."""
    (month, time, day, marks), (month_2, time_2, day_2, marks_2) = (
        _once_each(_place_in_month, own) for own in (before, after)
    )
    alike = (time == time_2) & ((day == day_2) | (marks & marks_2 != 0))
    return np.where(alike, month_2 - month, 0)


def _place_in_month(times: Array) -> Array:
    """The month, the time of day, the day, and a bit for each of the days that move."""
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
    moving = last, np.busday_offset(last, 0, "backward"), np.busday_offset(first, 0, "forward")
    marks = sum((days == day) << bit for bit, day in enumerate(moving))
    parts = months, (times - days).astype("m8[ns]"), days - first, marks
    return np.stack([np.asarray(part).astype(np.int64) for part in parts])


def _shown(value: Any) -> str:
    import pandas as pd

    if isinstance(value, np.datetime64):
        return str(pd.Timestamp(value))
    return str(pd.Timedelta(value)) if isinstance(value, np.timedelta64) else f"{value:.12g}"
