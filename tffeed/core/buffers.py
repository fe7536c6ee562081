"""Arrays that TensorFlow adopts without a copy, in memory that is used again.

The system clears each fresh page when it is first written, which can cost more than filling it.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from tffeed.core.keys import Array
from tffeed.core.machine import can_spare

_ALIGNMENT = 64  # TensorFlow copies an array that starts anywhere else.
_SMALLEST_RECYCLED = 64 << 10
_MOST_IDLE = 192 << 20  # All the blocks that a pass on large batches has under way.

_idle: dict[int, Array] = {}


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like np.empty, from memory that the whole process shares."""
    nbytes = math.prod(shape) * dtype.itemsize
    if not _SMALLEST_RECYCLED <= nbytes <= _MOST_IDLE or dtype.hasobject:
        return np.empty(shape, dtype)
    granule = 1 << (nbytes.bit_length() - 3)
    return _lent(_claim(-(-nbytes // granule) * granule), shape, dtype, _release)


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    out = empty(shape, dtype)
    out.reshape(-1).view(np.uint8).fill(0)  # Bytes are set by memset, floats by a slower loop.
    return out


class Spares:
    """Large arrays for one use, of which two are alive at a time. Their memory goes with this."""

    def __init__(self) -> None:
        self._idle: deque[Array] = deque(maxlen=2)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < _SMALLEST_RECYCLED or dtype.hasobject:
            return np.empty(shape, dtype)
        with suppress(IndexError):  # One that is too small is dropped, so the total never grows.
            if (buffer := self._idle.pop()).size >= nbytes:
                return _lent(buffer, shape, dtype, self._idle.append)
        if not can_spare(2 * nbytes):
            return np.empty(shape, dtype)
        return _lent(aligned(nbytes + nbytes // 8), shape, dtype, self._idle.append)


def aligned(nbytes: int) -> Array:
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + nbytes]


def _lent(
    buffer: Array, shape: tuple[int, ...], dtype: np.dtype[Any], release: Callable[[Array], None]
) -> Array:
    # Every view of the result keeps `lease` alive, so its death proves the buffer free.
    lease = np.frombuffer(buffer.data, np.uint8, math.prod(shape) * dtype.itemsize)
    weakref.finalize(lease, release, buffer)
    return lease.view(dtype).reshape(shape)


def _claim(nbytes: int) -> Array:
    # No lock: _release runs wherever the garbage collector does. dict.pop picks one winner.
    for key, buffer in reversed(_idle.copy().items()):
        if buffer.size == nbytes and (claimed := _idle.pop(key, None)) is not None:
            return claimed
    return aligned(nbytes)


def _release(buffer: Array) -> None:
    _idle[id(buffer)] = buffer
    total = 0
    for key, idle in reversed(_idle.copy().items()):
        total += idle.size
        if total > _MOST_IDLE:
            _idle.pop(key, None)
