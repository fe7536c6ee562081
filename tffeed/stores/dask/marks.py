"""Tell whether a second computation has moved rows, or has only changed their values."""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from tffeed.convert.kinds import is_a, is_sparse
from tffeed.core.keys import Array, KeyPath

_TRACED_ROWS = 32
_VALUES_PER_ROW = 32
_COLUMNS = 6
_MATRIX_COLUMNS = 4
_MANY_VALUES = 8  # So many distinct values do not come again in equal numbers by chance.
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Mark(NamedTuple):
    """What is remembered of one column."""

    order: int
    content: int  # The same in any order.
    traced: dict[int, int]  # The rows of the values with the least hashes.
    distinct: bool
    scalar: bool
    whole: bool  # Not one of a matrix's columns, which are too alike to tell much by chance.


Name = tuple[Hashable, ...]  # A leaf's key path, and the way to one column in its result.
Marks = dict[Name, Mark]
Pairs = list[tuple[Name, Mark, Mark]]


def marks_of(paths: Iterable[KeyPath], *results: Any) -> Marks:
    marks = {}
    for path, result in zip(paths, results, strict=True):
        for name, column in _columns(result, path):
            if math.prod(column.shape):
                marks[name] = _mark(column, whole=True)
                if isinstance(column, np.ndarray) and column.ndim == 2:
                    for at in _evenly(column.shape[1], _MATRIX_COLUMNS):
                        marks[*name, at] = _mark(column[:, at], whole=False)
    return marks


def moved(first: Marks, second: Marks) -> bool:
    """Whether there is reason to think that rows have other places."""
    pairs = _pairs(first, second, ())
    # All but a permutation can also be noise, so a column that has stayed as it was outweighs it.
    return _permuted(pairs) or (
        not _steady(pairs)
        and any(
            a.content == b.content
            or (name[0] == "y" and a.scalar)
            or (a.distinct and _found_elsewhere(a, b) > _TRACED_ROWS // 6)
            for name, a, b in pairs
            if a.whole and a.order != b.order
        )
    )


def reordered(first: Marks, second: Marks, path: KeyPath) -> bool:
    """Whether the rows of one leaf surely have other places."""
    pairs = _pairs(first, second, path)
    return _permuted(pairs) and not _steady(pairs)


def _pairs(first: Marks, second: Marks, path: KeyPath) -> Pairs:
    names = [name for name in first if name in second and name[: len(path)] == path]
    return [(name, first[name], second[name]) for name in names]


def _permuted(pairs: Pairs) -> bool:
    return any(
        name[-1] is None or (a.content == b.content and len(a.traced) >= _MANY_VALUES)
        for name, a, b in pairs
        if a.order != b.order
    )


def _found_elsewhere(a: Mark, b: Mark) -> int:
    return sum(a.traced.get(value, row) != row for value, row in b.traced.items())


def _steady(pairs: Pairs) -> bool:
    return any(a.order == b.order and len(a.traced) > 1 for n, a, b in pairs if n[-1] is not None)


def n_rows_in(result: Any) -> int:
    if isinstance(result, dict):  # The pieces of a shuffled partition.
        return sum(map(n_rows_in, result.values()))
    return max((column.shape[0] for _, column in _columns(result, ())), default=0)


def _columns(result: Any, name: Name) -> Iterator[tuple[Name, Any]]:
    """Whatever has rows in a task's result. An index is named None."""
    if is_a(result, "pandas", "DataFrame", "Series"):
        yield (*name, None), result.index
        frame = result.to_frame() if result.ndim == 1 else result
        for at in _evenly(frame.shape[1], _COLUMNS):
            yield (*name, at), frame.iloc[:, at]
    elif is_sparse(result) or (isinstance(result, np.ndarray) and result.ndim):
        yield name, result
    elif isinstance(result, list) and all(map(np.isscalar, result)):
        yield name, np.array(result)
    elif isinstance(result, list | tuple | dict):
        parts = list(result.values() if isinstance(result, dict) else result)
        for at in _evenly(len(parts), _COLUMNS):
            yield from _columns(parts[at], (*name, at))


def _mark(column: Any, whole: bool) -> Mark:
    hashes = _hashes(column)
    ordered = np.sort(hashes)
    values = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    rows = np.flatnonzero(hashes <= values[:_TRACED_ROWS][-1])
    return Mark(
        crc32(hashes.tobytes()),
        int(hashes.sum()),
        dict(zip(hashes[rows].tolist(), rows.tolist(), strict=True)),
        len(values) > 0.99 * len(hashes),
        column.shape[1:] in ((), (1,)),
        whole,
    )


def _hashes(column: Any) -> Array:
    """One number for each row, which is the same in every process."""
    from pandas.api.types import infer_dtype
    from pandas.util import hash_array

    if is_sparse(column):
        column = column @ np.sqrt(np.arange(column.shape[1]) + 2.0)
    rows = np.asarray(column)
    rows = rows.reshape(len(rows), -1)
    rows = rows[:, _evenly(rows.shape[1], _VALUES_PER_ROW)]
    values = rows.ravel()
    if values.dtype == object and infer_dtype(values) == "string":
        values = hash_array(values, categorize=False)
    elif values.dtype.kind not in "biufmM" or values.itemsize > 8:
        values = np.array([crc32(_as_bytes(cell)) for cell in values.tolist()], np.uint64)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    weights = (2 * np.arange(rows.shape[1], dtype=np.uint64) + np.uint64(1)) * _ODD
    hashes: Array = hash_array(values)
    return hashes if len(weights) == 1 else hash_array(hashes.reshape(rows.shape) @ weights)


def _as_bytes(cell: Any) -> bytes:
    if isinstance(cell, np.ndarray):
        return _as_bytes(cell.tolist()) if cell.dtype.hasobject else cell.tobytes()
    return ascii(cell).encode()


def _evenly(count: int, most: int) -> list[int]:
    return [round(place) for place in np.linspace(0, count - 1, min(count, most)).tolist()]
