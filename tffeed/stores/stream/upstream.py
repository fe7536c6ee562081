"""What a stream draws from, as far as that can be seen without running it."""

import inspect
import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import GeneratorType
from typing import Any

from tffeed.stores.stream.reach import reachable_from


class Upstream:
    """What some sources can reach, as it is before they are read."""

    def __init__(self, sources: Iterable[Any] = ()) -> None:
        held = [value for source in sources for value in reachable_from(source)]
        self._runs_out = any(map(_is_used_up_by_reading, held))
        self._sizes = [
            (own, len(own)) for own in held if isinstance(own, list | deque | set | dict)
        ]
        self._files = [own for own in held if isinstance(own, io.IOBase)]
        self._iterators = [own for own in held if isinstance(own, Iterator)]

    @property
    def drains(self) -> bool:
        """Whether the rows that were read since may never come again."""
        return self._runs_out or any(len(own) < size for own, size in self._sizes)

    def note_opened(self, source: Any) -> None:
        """A function that returns an iterator which was there before does not start it again."""
        self._runs_out |= any(source is own for own in self._iterators)

    @contextmanager
    def files_put_back(self) -> Iterator[None]:
        """Leave each file that is being read where it is now, unless the reading is to go on."""
        with ExitStack() as stack:
            for file in () if self._runs_out else self._files:
                with suppress(OSError, ValueError):
                    if file.readable():
                        stack.callback(_put_back, file, file.tell())
            yield


def _put_back(file: io.IOBase, place: int) -> None:
    if not file.closed:
        file.seek(place)


def _is_used_up_by_reading(value: Any) -> bool:
    """An iterator, pipe or queue. A file or a database cursor can start again."""
    if isinstance(value, io.IOBase):
        return not value.closed and value.readable() and not value.seekable()
    kind = type(value)
    if kind in (itertools.count, itertools.cycle) or hasattr(kind, "execute"):
        return False
    return any(hasattr(kind, name) for name in ("__next__", "get_nowait", "recv"))


def drawn_from(iterator: Any) -> Any:
    """The iterator beneath a generator expression or a `map`, or else the iterator itself."""
    if isinstance(iterator, GeneratorType):
        beneath = inspect.getgeneratorlocals(iterator).get(".0")
    else:
        beneath = iterator.__reduce__()[1][1] if type(iterator) is map else None
    return iterator if beneath is None else drawn_from(beneath)
