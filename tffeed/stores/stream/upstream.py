"""What a stream draws from, as far as that can be seen without running it."""

import inspect
import io
import itertools
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import GeneratorType
from typing import Any


def held_by(source: Any) -> list[Any]:
    """The values that a source names or holds, itself or through its module's other functions."""
    held, module = {id(source): source}, getattr(source, "__module__", None)
    waiting = [source]
    while waiting:
        for value in _named_by(waiting.pop()):
            if id(value) not in held and inspect.isfunction(value) and value.__module__ == module:
                waiting.append(value)
            held[id(value)] = value
    return list(held.values())[1:]


def _named_by(source: Any) -> list[Any]:
    if isinstance(source, partial):
        return [*source.args, *source.keywords.values(), *_named_by(source.func)]
    if inspect.ismethod(source):
        return [source.__self__, *_named_by(source.__self__), *_named_by(source.__func__)]
    if not inspect.isfunction(source):
        return list(getattr(source, "__dict__", {}).values())
    held = list(source.__defaults__ or ())
    codes = [source.__code__, *filter(inspect.iscode, source.__code__.co_consts)]
    names = {name for code in codes for name in code.co_names}
    held += [source.__globals__.get(name, sys.stdin if name == "stdin" else None) for name in names]
    for cell in source.__closure__ or ():
        with suppress(ValueError):  # Not assigned yet.
            held.append(cell.cell_contents)
    return held


def is_used_up_by_reading(value: Any) -> bool:
    """An iterator, pipe or queue. A file or a database cursor can start again."""
    if isinstance(value, io.IOBase):
        return not value.closed and value.readable() and not value.seekable()
    kind = type(value)
    if kind in (itertools.count, itertools.cycle) or hasattr(kind, "execute"):
        return False
    return any(hasattr(kind, name) for name in ("__next__", "get_nowait", "recv"))


def stocks(values: list[Any]) -> list[tuple[Any, int]]:
    """The collections that rows may be popped from, with their sizes."""
    return [(value, len(value)) for value in values if isinstance(value, list | deque | set | dict)]


@contextmanager
def files_put_back(values: list[Any]) -> Iterator[None]:
    """Leave each file that is being read at the place where it is now."""

    def put_back(file: io.IOBase, place: int) -> None:
        if not file.closed:
            file.seek(place)

    with ExitStack() as stack:
        for file in values:
            with suppress(OSError, ValueError):
                if isinstance(file, io.IOBase) and file.readable():
                    stack.callback(put_back, file, file.tell())
        yield


def drawn_from(iterator: Any) -> Any:
    """The iterator beneath a generator expression or a `map`, or else the iterator itself."""
    if isinstance(iterator, GeneratorType):
        beneath = inspect.getgeneratorlocals(iterator).get(".0")
    else:
        beneath = iterator.__reduce__()[1][1] if type(iterator) is map else None
    return iterator if beneath is None else drawn_from(beneath)
