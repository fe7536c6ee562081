"""Read dates, durations and numbers out of text. Each distinct word is read once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.keys import Array
from tffeed.encode.columns.faults import refuse

NO_TIME = np.iinfo(np.int64).min  # NaT, and the gap among ints.

NUMBER = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"
FULL_DATE = r"^\d{4}-\d\d-\d\d([T ]\d.*)?$"
_DATE = r"^\d{4}(-\d\d(-\d\d)?|\d{4})?$|^\d{4}(-\d\d-\d\d|\d{4})[T ]\d"
_ZONE = r"[T ]\d.*(Z|[+-]\d\d(:?\d\d)?)$"


def matches(words: Any, pattern: str) -> Array:
    import pyarrow.compute as pc

    found: Array = pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
    return found


def blank(words: Any) -> Array:
    import pyarrow.compute as pc

    found: Array = pc.binary_length(words).to_numpy() == 0
    return found


def parsed(column: Column, kind: str) -> Column:
    """A text column as a column of another kind, with "" as a gap."""
    read, problem, fix = _READERS[kind]
    column = column.compact()
    values = Column(read(column.words).take(column.values), offsets=column.offsets)
    gaps = column.gaps() | blank(column.words).take(column.values)
    refuse(column, values.gaps() & ~gaps, problem, fix)
    values.missing = column.missing
    return values


def _numbers(words: Any) -> Array:
    import pyarrow.compute as pc

    values, valid = np.full(len(words), np.nan), matches(words, NUMBER)
    text = pc.ascii_trim_whitespace(words.filter(valid).cast(pa.large_string()))
    values[valid] = text.cast(pa.float64()).to_numpy()
    return values


def times(words: Any) -> Array:
    values = np.full(len(words), NO_TIME)
    valid, zoned = matches(words, _DATE), matches(words, _ZONE)
    # Apart: Arrow takes only one sort at a time, and pandas lends a zone to the times after it.
    for own, zone in ((valid & zoned, "UTC"), (valid & ~zoned, None)):
        if own.any():
            values[own] = _nanoseconds(words.filter(own), zone)
    return values.view("M8[ns]")


def wall_times(words: Any) -> Array:
    """As the local clock showed them, whatever zone they name."""
    import pyarrow.compute as pc

    return times(pc.replace_substring_regex(words, r"([T ]\d[^Z+-]*)(Z|[+-][\d:]+)$", r"\1"))


def _nanoseconds(words: Any, zone: str | None) -> Any:
    try:
        return words.cast(pa.large_string()).cast(pa.timestamp("ns", zone)).cast(pa.int64())
    except pa.ArrowInvalid:  # pandas knows the rarer forms, and says which words are no dates.
        import pandas as pd

        read = pd.to_datetime(_strings(words), format="ISO8601", utc=True, errors="coerce")
        return read.where((read.year > 1677) & (read.year < 2262)).as_unit("ns").asi8


def _durations(words: Any) -> Array:
    import pandas as pd

    # Years and months have no fixed length, and pandas would read "P1M" as a minute.
    values, valid = np.full(len(words), NO_TIME), matches(words, r"^-?P(\d+[WD])*(T[\d.HMS]+)?$")
    spans = pd.to_timedelta(_strings(words.filter(valid)), errors="coerce")
    values[valid] = spans.as_unit("ns").asi8
    return values.view("m8[ns]")


def _strings(words: Any) -> list[str]:
    return [word.decode(errors="replace") for word in words.cast(pa.large_binary()).to_pylist()]


_READERS: dict[str, tuple[Callable[[Any], Array], str, str]] = {
    "number": (
        _numbers,
        "text that is no number",
        'If it stands for a gap, make it one: pd.to_numeric(column, errors="coerce"). If the '
        "column is text, name it in prepare with Category().",
    ),
    "time": (
        times,
        "text that is no ISO 8601 date of the years 1678 to 2261",
        'Write it like "2013-01-31" or "2013-01-31T17:00:00Z", or convert it with pd.to_datetime.',
    ),
    "duration": (
        _durations,
        "text that is no ISO 8601 duration",
        'Write it like "P1DT2H30M", or convert it with pd.to_timedelta.',
    ),
}
