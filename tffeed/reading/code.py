"""A user's function or data set, which is pickled once and unpickled once in each worker."""

import copy
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import cloudpickle

from tffeed.core.lazy import lazy
from tffeed.reading.reader import Reader

_SMALL_PICKLE = 16 << 10  # These go along with every task.
_MOST_KEPT = 8  # Someone else's workers outlive our feeders.

_arrivals: OrderedDict[str, Callable[..., Any]] = OrderedDict()
_arriving = threading.RLock()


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
            return bytes(cloudpickle.dumps(self._function))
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
