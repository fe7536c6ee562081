"""A hash of each row's values that does not depend on how they were stored or chunked.

1, 1.0 and True hash alike, and so do all kinds of gap. Users' splits rest on these numbers, so
they must never change.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from tffeed.convert.cells import cell_kind, from_cells, plain
from tffeed.core.column import TIMES, Column, word_buffers
from tffeed.core.keys import Array
from tffeed.order.random import digest

_VALUES_AT_ONCE = 1 << 15  # Their temporary arrays stay in the CPU's cache.


def row_hashes(column: Column) -> Array:
    step = max(1, _VALUES_AT_ONCE * len(column) // max(1, math.prod(column.values.shape)))
    parts = (column.take(slice(at, at + step)) for at in range(0, len(column), step))
    return np.concatenate([_hashes(part.dense()) for part in parts])


def mixed(values: Array, *key: int | str) -> Array:
    """SplitMix64's finaliser: every bit of a value moves every bit of the result."""
    values = values + np.uint64(digest(*key) % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(values ^ (values >> np.uint64(31)))


def _hashes(column: Column) -> Array:
    codes, width = _codes(column), math.prod(column.values.shape[1:])
    if column.offsets is None:
        return np.asarray(codes.reshape(len(column), width) @ _factors(width))
    return _sums(codes.ravel(), column.offsets * width)


def _codes(column: Column) -> Array:
    """64 bits for each value, and 0 for a gap."""
    if column.words is not None:
        column = column.compact()
        data, offsets = word_buffers(column.words)
        codes = _sums(data.astype(np.uint64), offsets)[column.values]
    elif column.kind == "mixed":
        codes = np.array(list(map(_of_cell, column.values.flat)), np.uint64)
    elif column.kind in TIMES:
        codes = column.values.astype(f"{column.values.dtype.char}8[ns]").view(np.uint64)
    elif column.values.dtype.kind in "biu":
        codes = column.values.astype(np.uint64)
    else:
        codes = _of_floats(column.values.real.astype(np.float64).ravel())
    codes = codes.reshape(column.values.shape)
    codes[column.gaps()] = 0
    return np.asarray(codes)


def _of_floats(values: Array) -> Array:
    codes = values.view(np.uint64) >> np.uint64(32)
    codes ^= values.view(np.uint64)
    whole = np.flatnonzero((np.trunc(values) == values) & (abs(values) < 2.0**63))
    codes[whole] = values[whole].astype(np.int64).view(np.uint64)
    return codes


def _of_cell(cell: Any) -> int:
    """As in a column of its own kind. Other objects go by their repr, if that lasts."""
    if (column := from_cells([cell])).kind != "mixed":
        return int(_hashes(column)[0])
    if isinstance(cell, Mapping | set | frozenset):
        members = cell.items() if isinstance(cell, Mapping) else cell
        return sum(digest(_of_cell(member)) for member in members) % 2**64
    if cell_kind(cell) == "list":
        return digest(*map(_of_cell, plain(cell))) % 2**64
    return 0 if " at 0x" in (text := repr(cell)) else digest(text) % 2**64


def _sums(codes: Array, offsets: Array) -> Array:
    lengths = np.diff(offsets)
    places = np.arange(len(codes)) - np.repeat(offsets[:-1], lengths)
    totals = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum(codes * _factors(int(lengths.max(initial=0)))[places], out=totals[1:])
    return np.diff(totals[offsets])


@lru_cache(16)
def _factors(count: int) -> Array:
    """An odd number for each place in a row. The first is 1, so that [v] hashes like v."""
    factors = mixed(np.arange(count, dtype=np.uint64), "place") | np.uint64(1)
    factors[:1] = 1
    return factors
