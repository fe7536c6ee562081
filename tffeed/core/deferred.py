"""Sparse rows that look like an array, and become dense only as they are taken."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tffeed.core.buffers import empty
from tffeed.core.keys import Array

# A function that gives dense rows by position, and the positions that belong here.
Part = tuple[Callable[[Array], Array], range]


@dataclass(frozen=True, eq=False)
class Deferred:
    parts: list[Part]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, give: Callable[[Array], Array], shape: tuple[int, ...], dtype: Any) -> "Deferred":
        return cls([(give, range(shape[0]))], shape, dtype)

    @classmethod
    def joined(cls, arrays: list[Any]) -> "Deferred":
        each = [
            own if isinstance(own, cls) else cls.of(own.__getitem__, own.shape, own.dtype)
            for own in arrays
        ]
        shape = (sum(map(len, each)), *each[0].shape[1:])
        return cls([part for own in each for part in own.parts], shape, each[0].dtype)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, shape: tuple[int, ...]) -> "Deferred":
        """The same rows in another layout."""
        return replace(self, shape=shape)

    def after(self, count: int) -> "Deferred":
        """Without the first rows, and without the parts that only they needed."""
        parts, shape = [], (len(self) - count, *self.shape[1:])
        for give, own in self.parts:
            if count < len(own):
                parts.append((give, own[max(0, count) :]))
            count -= len(own)
        return Deferred(parts, shape, self.dtype)

    def __getitem__(self, rows: Array | slice) -> Array:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        shape = (len(rows), *self.shape[1:])
        if len(self.parts) == 1:
            [(give, own)] = self.parts
            return give(rows + own.start).reshape(shape)
        out, start = empty(shape, self.dtype), 0
        for give, own in self.parts:
            if (here := (start <= rows) & (rows < start + len(own))).any():
                out[here] = give(rows[here] - start + own.start)
            start += len(own)
        return out

    def toarray(self) -> Array:
        return self[:]
