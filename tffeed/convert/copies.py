"""Copies of the containers that pass between the user's code and ours."""

import array
import copy
from collections import deque
from functools import lru_cache
from typing import Any

import numpy as np

_FLAT = np.ndarray, array.array, bytearray, set


@lru_cache(maxsize=256)
def may_change(cls: Any) -> bool:
    """Whether it is a container that can be refilled, or may hold one."""
    return cls is tuple or issubclass(cls, (*_FLAT, memoryview, dict, list, deque))


def unshared(cell: Any) -> Any:
    """An equal cell that shares no container with this one. Other objects are not copied."""
    cls: Any = type(cell)
    if not may_change(cls):
        return cell
    if cls is memoryview:
        return np.array(cell).data
    if cls is tuple:
        return tuple(map(unshared, cell))
    own = cell.copy() if cls in (np.ndarray, list, dict) else copy.copy(cell)
    if isinstance(cell, _FLAT):
        return own
    is_dict = isinstance(cell, dict)
    if any(map(may_change, set(map(type, cell.values() if is_dict else cell)))):
        for key, member in cell.items() if is_dict else enumerate(cell):
            own[key] = unshared(member)
    return own
