"""A user's function or data set, which is pickled once and unpickled once in each worker."""

import copy
import io
import sys
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from types import FunctionType
from typing import Any

import cloudpickle

from tffeed.core.lazy import lazy
from tffeed.reading.reader import Reader

_SMALL_PICKLE = 16 << 10  # These go along with every task.
_MOST_KEPT = 8  # Someone else's workers outlive our feeders.

_arrivals: OrderedDict[str, Callable[..., Any]] = OrderedDict()
_arriving, _pickling = threading.RLock(), threading.RLock()


class NotHere(Exception):
    """The worker was sent only the name of some code, and does not know it."""


class Code:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.is_own = isinstance(function, Reader)
        self._function: Callable[..., Any] | None = function
        self._name = uuid.uuid4().hex

    @property
    def function(self) -> Callable[..., Any]:
        if self._function is not None:
            return self._function
        with _arriving:
            if self._name not in _arrivals:
                if not self._pickled:
                    raise NotHere
                _arrivals[self._name] = cloudpickle.loads(self._pickled)
            _arrivals.move_to_end(self._name)
            if len(_arrivals) > _MOST_KEPT:
                _arrivals.popitem(last=False)
            return _arrivals[self._name]

    @lazy
    def _pickled(self) -> bytes:
        try:
            return _dumps(self._function)
        except Exception as error:
            raise TypeError(
                f"{self._function!r} cannot be pickled for other processes: {error}. Let it open "
                "its files and connections at its first call, or use workers=None."
            ) from error

    def for_travel(self, in_full: bool) -> "Code":
        """A stand-in that any pickler can send."""
        other, pickled = copy.copy(self), self._pickled
        other._function = None
        vars(other)["_pickled"] = pickled if in_full or len(pickled) < _SMALL_PICKLE else b""
        return other


def _dumps(value: Any) -> bytes:
    """Code from a module that no worker could import goes by value, like that of `__main__`."""
    file = io.BytesIO()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            name = str(part.__module__) if isinstance(part, type | FunctionType) else ""
            is_stray = name in sys.modules and not _can_import(name.partition(".")[0])
            if is_stray and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            return super().reducer_override(part)

    with _pickling, ExitStack() as undo:
        Pickler(file).dump(value)
    return file.getvalue()


@lru_cache(256)
def _can_import(package: str) -> bool:
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return package == "__main__" or any(finder.find_spec(package, None) for finder in finders)
