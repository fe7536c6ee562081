"""What the process may use: cores, memory, and buffers that TensorFlow adopts without a copy."""

import math
import os
import weakref
from functools import cache
from typing import Any

import numpy as np
import psutil

from tffeed.structure import Array

_ALIGNMENT = 64  # TensorFlow copies an array that starts anywhere else.
_SMALLEST_RECYCLED = 64 << 10
_MOST_IDLE = 96 << 20

_idle: dict[int, Array] = {}


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def memory() -> int:
    return int(psutil.virtual_memory().total)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like np.empty, but aligned and recycled: fresh pages would halve the speed on images."""
    nbytes = math.prod(shape) * dtype.itemsize
    if not _SMALLEST_RECYCLED <= nbytes <= _MOST_IDLE or dtype.hasobject:
        return np.empty(shape, dtype)
    granule = 1 << (nbytes.bit_length() - 3)
    buffer = _claim(-(-nbytes // granule) * granule)
    # Every view of the result keeps `lease` alive, so its death proves the buffer free.
    lease = np.frombuffer(buffer.data, np.uint8, nbytes)
    weakref.finalize(lease, _release, buffer)
    return lease.view(dtype).reshape(shape)


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    out = empty(shape, dtype)
    out.reshape(-1).view(np.uint8).fill(0)  # Bytes are set by memset, floats by a slower loop.
    return out


def _claim(nbytes: int) -> Array:
    # No lock: _release runs wherever the garbage collector does. dict.pop picks one winner.
    for key, buffer in reversed(_idle.copy().items()):
        if buffer.size == nbytes and (claimed := _idle.pop(key, None)) is not None:
            return claimed
    return aligned(nbytes)


def aligned(nbytes: int) -> Array:
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + nbytes]


def _release(buffer: Array) -> None:
    _idle[id(buffer)] = buffer
    total = 0
    for key, idle in reversed(_idle.copy().items()):
        total += idle.size
        if total > _MOST_IDLE:
            _idle.pop(key, None)
