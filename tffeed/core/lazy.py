"""A property that is computed at its first use."""

import copy
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """`functools.cached_property` without its lock.

    In Python 3.11 all instances share that lock, so a source that uses another feeder on its own
    thread would wait for ever. Threads that race may each compute, but get the same value.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


def fresh_copy(original: T) -> T:
    """A shallow copy that computes its lazy properties anew."""
    other = copy.copy(original)
    for name in vars(original):
        if isinstance(getattr(type(original), name, None), lazy):
            delattr(other, name)
    return other
