"""Find the cells that turned a column of numbers into text, as a "?" in a CSV file does."""

import re
from typing import Any

import numpy as np

from tffeed.convert.cells import cell_kind, is_null
from tffeed.core.column import Column
from tffeed.core.keys import Array
from tffeed.encode.columns.faults import refuse
from tffeed.encode.columns.parsing import NUMBER, matches

_FIRST_ROWS = 256  # Enough to tell numbers from words.
_FEWEST_WITH_UNITS = 3
_NUMBER = re.compile(NUMBER)
# With separators, a currency, a percent sign or the brackets of a debt.
_DRESSED = re.compile(
    r"\s*[-+\N{MINUS SIGN}(]?[$€£¥]?\s*-?"
    r"(\d{1,3}([,'\xa0\u202f]\d{3})+|\d{1,3}([. ]\d{3})+(?=,)|\d{1,3}( \d{3})+(?=\.)|\d+)"
    r"([.,]\d+)?\s*[%$€£¥]?\)?\s*"
)
_PLACEHOLDER = re.compile(r"\s*([^\w\s]+|#[A-Z/0]+[!?]?|n[./]?a\.?|nan|null|missing)\s*", re.I)

_FIX = (
    "Mend it where the file is read: read_csv takes na_values= for a placeholder (then pass "
    "fill=), thousands= and decimal= for separators, and skiprows= for a row of units."
)


def holds_numbers(column: Column) -> bool:
    """Whether text or mixed cells look more like numbers than like words."""
    is_flat = column.offsets is None and column.values.shape[1:] in ((), (1,))
    if column.kind not in ("text", "mixed") or column.categories or not is_flat:
        return False
    if (gaps := column.gaps()).any():
        column = column.take(np.flatnonzero(~gaps)[:_FIRST_ROWS])
    cells = _cells(column.take(slice(0, _FIRST_ROWS)))
    cells = [cell for cell in cells if cell is not None and not _looks_like(_PLACEHOLDER, cell)]
    numbers = sum(_is_number(cell) or _looks_like(_DRESSED, cell) for cell in cells)
    return 2 * numbers >= len(cells) > 0


def is_surely_spoilt(column: Column) -> bool:
    """Whether it has strays, and none of them could be a category, as "5+" or "A7" could."""
    rows = np.flatnonzero(_strays(column))[:_FIRST_ROWS]
    first = _cells(column.take(slice(0, _FIRST_ROWS)))
    if 4 * sum(_looks_like(_NUMBER, cell) and "." in cell for cell in first) > 3 * len(first):
        return len(rows) > 0  # Fractions are measurements, whatever stands among them.
    below_units = rows[rows > 0] if len(column) >= _FEWEST_WITH_UNITS else rows
    cells = _cells(column.take(below_units))
    return len(rows) > 0 and all(
        _looks_like(_PLACEHOLDER, c) or _looks_like(_DRESSED, c) for c in cells
    )


def refuse_strays(column: Column, or_else: str = "") -> None:
    """Name the cells that are no numbers, if there are any."""
    refuse(column, _strays(column), "something other than numbers", _FIX + or_else)


def _strays(column: Column) -> Array:
    if column.words is None:
        wrong = [isinstance(cell, str) and not _is_number(cell) for cell in _cells(column)]
        return np.array(wrong, bool).reshape(column.values.shape)
    column = column.compact()
    strays: Array = ~matches(column.words, NUMBER)[column.values] & ~column.gaps()
    return strays


def _cells(column: Column) -> list[Any]:
    if column.words is None:
        return [None if is_null(cell) else cell for cell in column.values.ravel()]
    cells: list[Any] = column.words.take(column.values.ravel()).to_pylist()
    return [None if gap else cell for cell, gap in zip(cells, column.gaps().ravel(), strict=True)]


def _looks_like(pattern: re.Pattern[str], cell: Any) -> bool:
    return isinstance(cell, str) and pattern.fullmatch(cell) is not None


def _is_number(cell: Any) -> bool:
    return cell_kind(cell) == "number" or _looks_like(_NUMBER, cell)
