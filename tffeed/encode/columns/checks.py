"""Refuse the values that a cast would change, unless it was asked to."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from tffeed.core.column import TIMES, Column
from tffeed.core.keys import Array
from tffeed.encode.columns.casts import nanoseconds
from tffeed.encode.columns.dtypes import Dtype
from tffeed.encode.columns.faults import refuse

# Whether whole numbers must survive the cast: once for all values, or along a row's last axis.
Exact = tuple[bool, ...]


class Mend(NamedTuple):
    """What an error advises."""

    gap: str = ""
    infinity: str = ""


def check(
    column: Column,
    dtype: Dtype,
    fill: Any,
    exact: Exact,
    mend: Mend,
    infinities: Collection[float] = (),
) -> None:
    """Refuse gaps that `fill` does not cover, other infinities, and what `dtype` cannot hold."""
    places = column.values.indices if column.sparse else None
    if column.sparse:
        column = Column(column.values.data, offsets=column.values.indptr)
    values = column.values
    if not values.size:
        return
    narrows = column.kind == "number" and not np.can_cast(values.dtype, dtype)
    bounds = _bounds(values) if narrows and values.dtype.kind == "f" else None
    if column.missing is not None or not _surely_finite(np.array(bounds) if bounds else values):
        gaps = column.gaps()
        if fill is None:
            refuse(column, gaps, "a missing value", mend.gap)
        values, bounds = values.copy(), None
        values[gaps] = np.zeros((), values.dtype)
        column = Column(values, offsets=column.offsets)
        if column.kind == "number" and (wrong := np.isinf(values)).any():
            for allowed in infinities:
                wrong &= values != allowed
            refuse(column, wrong, "an infinite value", mend.infinity)
    if column.kind in TIMES:
        _check_times(column)
        column = Column(nanoseconds(values), offsets=column.offsets)
    if dtype.kind != "O":
        _check_numbers(column, dtype, exact, bounds, places)


def _bounds(values: Array) -> tuple[Any, Any]:
    return values.min().item(), values.max().item()


def _surely_finite(values: Array) -> bool:
    """This is all that clean data of the right dtype costs."""
    if values.dtype == np.float32 and values.flags.c_contiguous:
        return bool(np.isfinite(np.vdot(values, values)))  # One read, with no array of flags.
    return values.dtype.kind in "iub" or bool(np.isfinite(values).all())


def _check_times(column: Column) -> None:
    values = _fixed_unit(column.values)
    unit: Any
    unit, count = np.datetime_data(values.dtype)
    if unit == "generic":
        return
    length, ticks = np.timedelta64(count, unit) / np.timedelta64(1, "ns"), values.astype(np.int64)
    wrong = (
        abs(ticks) > (2**63 - 1) // int(length) if length >= 1 else ticks % round(1 / length) > 0
    )
    fix = "That covers the years 1678 to 2261. Clip it, or convert it to a number."
    refuse(column, wrong, "a time that int64 nanoseconds cannot hold", fix)


def _fixed_unit(times: Array) -> Array:
    """Months and years vary in length; days do not."""
    calendar = np.datetime_data(times.dtype)[0] in ("M", "Y")
    return times.astype(f"{times.dtype.kind}8[D]") if calendar else times


def _check_numbers(
    column: Column, dtype: Dtype, exact: Exact, bounds: tuple[Any, Any] | None, places: Array | None
) -> None:
    """`places` holds the column of each value of a sparse matrix."""
    values, source = column.values, column.values.dtype
    widens = np.can_cast(source, dtype) and not (source.kind in "iu" and any(exact))
    if widens or source.kind == "b":
        return
    if source.kind == "c":
        if dtype.kind != "c":
            refuse(column, values.imag != 0, "a complex number", "Pass a complex dtype.")
        values = values.real if dtype.kind != "c" else abs(values)
    low, high = bounds or _bounds(values)
    overflow = f"a value that {dtype} cannot hold", "Pass a wider dtype."
    if dtype.kind in "iub":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if source.kind not in "iu":
            fix = 'Pass dtype="float32" for it, or round the values.'
            refuse(column, values != np.rint(values), f"a fraction that {dtype} would drop", fix)
        if low < least or high > most:
            exactly = values.astype(object)
            refuse(column, (exactly < least) | (exactly > most), *overflow)
        return
    limits = np.finfo(np.float32 if dtype.name == "bfloat16" else dtype)
    last_exact = 256 if dtype.name == "bfloat16" else 2 ** (limits.nmant + 1)
    if max(-low, high) > float(limits.max):
        refuse(column, np.isfinite(values) & (abs(values) > limits.max), *overflow)
    if max(-low, high) > last_exact and any(exact):
        fractions = values != np.rint(values)
        if places is not None:
            ids = ~np.isin(places, places[fractions])
        elif values.ndim > 1 and len(exact) in (1, values.shape[-1]):
            ids = np.array(exact) & ~fractions.reshape(-1, values.shape[-1]).any(axis=0)
        else:
            ids = np.array(not fractions.any())
        with np.errstate(invalid="ignore"):
            rounded = ids & (values.astype(dtype).astype(source) != values)
        fix = (
            'Pass dtype="float32" to allow it. To keep ids whole, give them a key of their own '
            '(by_column=True for a frame), with dtype="int64".'
        )
        refuse(column, rounded, f"a whole number that {dtype} would round", fix)
