"""Keep the user's code from running on two threads at once, whichever feeders call it."""

import inspect
import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

_locks: "WeakValueDictionary[int, threading.RLock]" = WeakValueDictionary()
_registering = threading.Lock()

if hasattr(os, "register_at_fork"):  # The threads that hold them are not in the child.
    os.register_at_fork(after_in_child=_locks.clear)


class Turn:
    """The sole right to call some functions. One lock for all would let one that hangs stop all."""

    def __init__(self, functions: Iterable[Any]) -> None:
        keys = sorted({id(_owner(function)) for function in functions})
        with _registering:
            self._locks = [_locks.setdefault(key, threading.RLock()) for key in keys]

    def __enter__(self) -> None:
        for lock in self._locks:
            lock.acquire()

    def __exit__(self, *error: object) -> None:
        for lock in self._locks:
            lock.release()

    def aside(self, thread_safe: Callable[..., Any]) -> Callable[..., Any]:
        """The same function, which lets others have the turn while it runs."""

        def call(*arguments: Any) -> Any:
            self.__exit__()
            try:
                return thread_safe(*arguments)
            finally:
                self.__enter__()

        return call if self._locks else thread_safe


def _owner(function: Any) -> Any:
    """Two data sets of one class may well share a file or a library's state."""
    while isinstance(function, partial):
        function = function.func
    return type(function.__self__) if inspect.ismethod(function) else function
