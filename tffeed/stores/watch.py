"""Notice that the user has changed data in place.

Some of it is copied or learnt from (labels, text, splits) and the rest is read where it lies, so
after a change the two would no longer belong together.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from tffeed.convert.kinds import is_a, is_sparse, is_stored
from tffeed.convert.leaves import column_labels
from tffeed.convert.numpy import is_mapped
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, describe

_VALUES = 512  # Of an array in memory.
_CELLS = 24  # Where each costs a Python call or a read from disk.
_INPUT_COLUMNS = 4  # Of each frame. Moving rows changes them all.


class Watch:
    """Takes a sample of each column when it is first used, and compares later ones with that."""

    def __init__(self, leaves: Mapping[KeyPath, Any]) -> None:
        self._leaves = leaves
        self._columns = {
            path: {str(label): label for label in column_labels(leaf) or ()}
            for path, leaf in leaves.items()
        }
        self._seen: dict[Address, Any] = {}

    @property
    def addresses(self) -> list[Address]:
        own = self._columns.items()
        return [at for path, names in own for at in [(*path, name) for name in names] or [path]]

    def choose(self, addresses: Collection[Address], labels: Collection[Address]) -> list[Address]:
        """Few enough of the addresses to compare before every pass."""
        frames: dict[KeyPath, list[Address]] = {}
        chosen = list(labels)
        for at in addresses:
            (frames.setdefault(at[:-1], []) if self._columns.get(at[:-1]) else chosen).append(at)
        for own in frames.values():
            chosen += [own[place] for place in _places(len(own), _INPUT_COLUMNS)]
        return chosen

    def check(self, addresses: Collection[Address], learnt_from: bool = False) -> None:
        """Files are read anew in every pass, and matter only once they are `learnt_from`."""
        for path, column in dict.fromkeys(map(self._locate, addresses)):
            leaf, at = self._leaves[path], path if column is None else (*path, column)
            if is_stored(leaf):
                if not (learnt_from or at in self._seen):
                    continue
                rows = _places(leaf.shape[0], 4)
                sample = [_sample(np.asarray(leaf[row : row + 8])) for row in rows]
            else:
                sample = _sample(leaf) if column is None else self._column(path, column)
            if self._seen.setdefault(at, sample) != sample:
                raise DataError(
                    f"{describe(at)} has changed since the feeder was made, so it may no longer "
                    "match the rest of the data. Make a new feeder, or change a copy."
                )

    def _locate(self, address: Address) -> tuple[KeyPath, Any]:
        path = next(address[:n] for n in range(len(address), 0, -1) if address[:n] in self._leaves)
        is_column = path != address and self._columns[path]
        return path, address[len(path)] if is_column else None

    def _column(self, path: KeyPath, name: str) -> Any:
        frame = self._leaves[path]
        is_frame = is_a(frame, "pandas", "DataFrame") or is_a(frame, "polars", "DataFrame")
        if not (is_frame or isinstance(frame, np.ndarray)):
            return None  # It cannot be changed in place.
        try:
            column = frame[self._columns[path].get(name, name)]
        except Exception:  # It was dropped or renamed, and each library has its own error.
            return None
        return _sample(column)


def _sample(value: Any, cells: int = _CELLS) -> Any:
    """Something that compares equal for as long as `value` stays the same."""
    if isinstance(value, str | bytes | int | float | np.generic | None):
        return value if isinstance(value, str | bytes) else repr(value)
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return value.shape, _each(value.flat, value.size, cells)
        count = cells if cells < _CELLS or is_mapped(value) else _VALUES
        picked = value.flat[_places(value.size, count)]
        return value.shape, picked.tobytes()
    if isinstance(value, Mapping) and not is_sparse(value):
        return [_sample(child, 2) for child in islice(value.values(), _CELLS)]
    if is_a(value, "pandas", "Series"):
        if isinstance(value.dtype, np.dtype):
            return _sample(value.values)
        return _each(value.array, len(value), cells)
    if isinstance(value, list | tuple) or is_a(value, "polars", "Series"):
        return _each(value, len(value), cells)
    if is_sparse(value):
        return [_sample(getattr(value, part, None)) for part in ("data", "indices", "indptr")]
    if is_a(value, "torch", "Tensor") and value.device.type == "cpu":
        with suppress(TypeError, RuntimeError):  # NumPy has no such dtype or layout: it is a copy.
            return _sample(np.asarray(value.detach()))
    return None  # It cannot be changed in place, or is not held in memory.


def _each(values: Any, length: int, cells: int) -> Any:
    return length, [_sample(values[place], 4) for place in _places(length, cells).tolist()]


@lru_cache(maxsize=256)
def _places(length: int, count: int) -> Array:
    """Places all over a sequence, by the golden ratio, which no row width falls in step with."""
    if length <= count:
        return np.arange(length)
    return np.sort((np.arange(count) * 0.6180339887498949 % 1 * length).astype(np.int64))
