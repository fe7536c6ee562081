"""Columns from Python objects: lists, object arrays and the rows of a stream."""

import datetime
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.convert.copies import may_change, unshared
from tffeed.convert.libraries import adapter_for
from tffeed.convert.text import from_text
from tffeed.core.column import TIMES, Column, nest
from tffeed.core.errors import DataError
from tffeed.core.keys import is_dict

_EXACT_IN_FLOAT64 = 2**53


@lru_cache(maxsize=256)
def kind_of(cls: Any) -> str:
    """What a cell of this type holds: a kind of column, "list", "null" or "other"."""
    if cls.__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant"):
        return "null"
    if kind := adapter_for(cls).cell_kind:
        return kind
    if issubclass(cls, str | bytes | bytearray):
        return "text"
    if issubclass(cls, datetime.date | np.datetime64):
        return "time"
    if issubclass(cls, datetime.time | datetime.timedelta | np.timedelta64):
        return "duration"
    if issubclass(cls, Number | Decimal | np.bool_ | np.number):
        return "number"
    return "list" if issubclass(cls, list | tuple | range) or hasattr(cls, "__array__") else "other"


def cell_kind(cell: Any) -> str:
    cls: Any = type(cell)
    return kind_of(cls)


def is_null(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | Decimal):
        return math.isnan(cell)
    return cell_kind(cell) == "null"


@lru_cache(maxsize=256)
def _converter(cls: Any) -> Callable[[Any], Any] | None:
    """What makes a cell of this type plain, unless it is so already."""
    adapter = adapter_for(cls)
    is_foreign = kind_of(cls) == "list" or adapter.cell_kind is not None
    return adapter.cell if is_foreign and not issubclass(cls, list | tuple | range) else None


def plain(cell: Any) -> Any:
    """A tensor, image or sparse row as a NumPy array or scalar, and a path as text."""
    cls: Any = type(cell)
    if cls is np.ndarray:
        return cell if cell.ndim else cell[()]
    return convert(cell) if (convert := _converter(cls)) else cell


def kept(cell: Any) -> Any:
    """A cell that no later change by the code that made it can reach."""
    if isinstance(cell, list | tuple):
        nested = any(kind_of(cls) == "list" or may_change(cls) for cls in set(map(type, cell)))
        return list(map(kept, cell)) if nested else list(cell)
    if isinstance(cell, bytearray):
        return bytes(cell)
    return unshared(plain(cell))


def from_cells(cells: Sequence[Any]) -> Column:
    """One row per cell. Cells that share no type or shape stay as they are, as objects."""
    types = set(map(type, cells))
    if any(map(_converter, types)):
        cells = list(map(plain, cells)) if types != {np.ndarray} else _without_0d(cells)
        types = set(map(type, cells))
    kinds = {kind_of(cls) for cls in types}
    try:
        if "list" in kinds:
            return _lists(cells, types)
        if "text" in kinds:
            strings = pa.array(cells, from_pandas=True)
            return from_text(strings) if kinds <= {"text", "null", "number"} else as_objects(cells)
        if kinds.intersection(TIMES):
            return _times(cells, "time" if "time" in kinds else "duration")
        if kinds <= {"number", "null"}:
            return _numbers(cells, types, "null" in kinds)
    except (TypeError, ValueError, OverflowError):
        pass  # Encode knows what the column should hold, so it can name the cell at fault.
    return as_objects(cells)


def fields_of_dicts(cells: Collection[Any]) -> dict[str, list[Any]]:
    """The columns of cells that are dicts. A key that a cell lacks is a gap."""
    if not is_dict(next((cell for cell in cells if not is_null(cell)), None)):
        return {}
    dicts: list[Any] = [{} if is_null(cell) else cell for cell in cells]
    for row, cell in enumerate(dicts):
        if not isinstance(cell, Mapping):
            raise DataError(f"Row {row} has {cell!r} in a column of dicts. Make it a dict or None.")
    keys = dict.fromkeys(key for cell in dicts for key in cell)
    return {str(key): [cell.get(key) for cell in dicts] for key in keys}


def _without_0d(arrays: Sequence[Any]) -> list[Any]:
    return [array if array.ndim else array[()] for array in arrays]


def as_objects(cells: Sequence[Any]) -> Column:
    return Column(np.fromiter(cells, object, len(cells)))


def _present(cells: Sequence[Any], kind: str) -> tuple[list[Any], Any]:
    """The cells that are not null, which must all be of `kind`, and where the null ones are."""
    absent = np.fromiter(map(is_null, cells), bool, len(cells))
    present = [cell for cell, gone in zip(cells, absent, strict=True) if not gone]
    if any(kind_of(cls) != kind for cls in set(map(type, present))):
        raise TypeError
    return present, absent


def _with_gaps(present: Any, absent: Any) -> Column:
    values = np.zeros(len(absent), present.dtype)
    values[~absent] = present
    return Column(values, absent if absent.any() else None)


def _numbers(cells: Sequence[Any], types: set[type], has_nulls: bool) -> Column:
    if has_nulls:
        present, absent = _present(cells, "number")
        return _with_gaps(_numbers(present, set(map(type, present)), False).values, absent)
    values = np.fromiter(cells, float, len(cells)) if types == {float} else np.array(cells)
    if values.dtype == object:
        values = values.astype(np.float64)
    inexact = values.dtype == np.float64 and not types <= {float, np.float64, np.float32}
    if inexact and (abs(values) >= _EXACT_IN_FLOAT64).any():
        # Ids beside a NaN or a 1.0, or as decimals: float64 has just rounded them.
        present, absent = _present(cells, "number")
        if all(-(2**63) <= cell < 2**64 and cell == int(cell) for cell in present):
            whole = list(map(int, present))
            if min(whole) < 0 and max(whole) >= 2**63:
                raise OverflowError
            return _with_gaps(
                np.array(whole, np.int64 if max(whole) < 2**63 else np.uint64), absent
            )
    return Column(values)


def _times(cells: Sequence[Any], kind: str) -> Column:
    import pandas as pd

    present, absent = _present(cells, kind)
    if isinstance(present[0], datetime.time):  # As the time since midnight.
        present = [pd.Timedelta(cell.isoformat()) for cell in present]
    if kind == "duration":
        return _with_gaps(pd.to_timedelta(present).to_numpy(), absent)
    column = _with_gaps(pd.to_datetime(present, utc=True).tz_localize(None).to_numpy(), absent)
    column.zone = zone_name(getattr(present[0], "tzinfo", None))
    return column


def zone_name(zone: datetime.tzinfo | None) -> str | None:
    try:
        return None if zone is None else str(pa.timestamp("s", zone).tz)
    except (TypeError, ValueError, NotImplementedError):  # A class of the user's own has none.
        return None


def _lists(cells: Sequence[Any], types: set[type]) -> Column:
    present, absent = cells, np.zeros(len(cells), bool)
    if any(kind_of(cls) != "list" for cls in types):
        present, absent = _present(cells, "list")
    lengths = np.zeros(len(cells), np.int64)
    lengths[~absent] = np.fromiter(map(len, present), np.int64, len(present))
    filled = [cell for cell in present if len(cell)] or present[:1]
    dtypes = {cell.dtype if type(cell) is np.ndarray else None for cell in filled}
    if len(dtypes) == 1 and (dtype := dtypes.pop()) is not None and dtype.kind not in "OUST":
        items = Column(np.concatenate(filled))
    else:
        items = from_cells(list(chain.from_iterable(filled))).rectangular()
        if items.offsets is not None:
            raise ValueError  # Only a row's first axis may vary.
    return nest(items, lengths, absent)
