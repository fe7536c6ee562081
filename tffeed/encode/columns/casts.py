"""Cast checked numbers, text and times to their final dtypes, and fill their gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.core.buffers import empty, zeros
from tffeed.core.column import Column, Positions
from tffeed.core.keys import Array
from tffeed.encode.columns.dtypes import Dtype

_TILE_BYTES = 256 << 10  # Transposing more than this at once falls out of the CPU's cache.


def nanoseconds(times: Array) -> Array:
    if times.dtype.str.endswith("[ns]") or np.datetime_data(times.dtype)[0] == "generic":
        return times.astype(times.dtype.newbyteorder("="), copy=False).view(np.int64)
    without_gaps = np.where(np.isnat(times), np.zeros((), times.dtype), times)
    return without_gaps.astype(f"{times.dtype.kind}8[ns]").view(np.int64)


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
