"""Check and cast numbers, text and times. A cast never changes a value unless it was asked to."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tffeed.core.buffers import empty, zeros
from tffeed.core.column import TIMES, Column, Positions
from tffeed.core.keys import Array
from tffeed.encode.columns.dtypes import Dtype
from tffeed.encode.columns.faults import refuse

_TILE_BYTES = 256 << 10  # Transposing more than this at once falls out of the CPU's cache.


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


def nanoseconds(times: Array) -> Array:
    if times.dtype.str.endswith("[ns]") or np.datetime_data(times.dtype)[0] == "generic":
        return times.astype(times.dtype.newbyteorder("="), copy=False).view(np.int64)
    without_gaps = np.where(np.isnat(times), np.zeros((), times.dtype), times)
    return without_gaps.astype(f"{times.dtype.kind}8[ns]").view(np.int64)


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


def cast(column: Column, dtype: Dtype, fill: Any) -> Column:
    """A checked column in its final dtype, with its gaps filled."""
    if column.words is not None:
        if column.missing is None:
            return column
        words, code = with_word(column.words, fill or "")
        codes = np.where(column.missing, code, column.values.astype(np.int64))
        return Column(codes, None, words, column.offsets)
    if column.sparse:
        rows = column.values
        data = cast(Column(rows.data), dtype, fill).values
        out = zeros(rows.shape, dtype)
        at = np.repeat(np.arange(len(out)) * out.shape[1], np.diff(rows.indptr)) + rows.indices
        out.reshape(-1)[at] = data
        return Column(out)
    if column.values.dtype == dtype and fill is None:
        return column if column.missing is None else Column(column.values, offsets=column.offsets)
    out = empty(column.values.shape, dtype)
    _cast_into(out, column, fill)
    return Column(out, offsets=column.offsets)


def stack(columns: Sequence[Column], rows: Positions, dtype: Dtype, fills: Sequence[Any]) -> Column:
    """Some rows of checked columns side by side, as one matrix."""
    n = len(range(len(columns[0]))[rows] if isinstance(rows, slice) else rows)
    width = len(columns)
    by_column = empty((width, n | 16), dtype)[:, :n]  # Rows a power of two apart thrash the cache.
    for row, column, fill in zip(by_column, columns, fills, strict=True):
        _cast_into(row, column.take(rows), fill)
    out = empty((n, width), dtype)
    tile = max(16, _TILE_BYTES // (width * dtype.itemsize))
    for start in range(0, n, tile):
        out[start : start + tile] = by_column[:, start : start + tile].T
    return Column(out)


def _cast_into(out: Array, column: Column, fill: Any) -> None:
    values = nanoseconds(column.values) if column.values.dtype.kind in "mM" else column.values
    if values.dtype.kind == "c" and out.dtype.kind != "c":
        values = values.real
    if fill is None:
        out[...] = values
        return
    with np.errstate(invalid="ignore", over="ignore"):  # Gaps hold anything until they are filled.
        out[...] = values
    np.copyto(out, out.dtype.type(fill), where=column.gaps())


def with_word(words: Any, word: str | bytes) -> tuple[Any, int]:
    """The words with one more, and its code."""
    if isinstance(word, bytes):
        words = words.cast(pa.large_binary())
    return pa.concat_arrays([words, pa.array([word], words.type)]), len(words)
