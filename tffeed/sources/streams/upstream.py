"""What a stream draws from, as far as that can be seen without running it."""

import inspect
import io
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import GeneratorType
from typing import Any


def held_by(source: Any) -> list[Any]:
    """The values that a function names, or that an object holds."""
    if isinstance(source, partial):
        return [*source.args, *source.keywords.values(), *held_by(source.func)]
    if inspect.ismethod(source):
        return [source.__self__, *held_by(source.__self__), *held_by(source.__func__)]
    if not inspect.isfunction(source):
        return list(getattr(source, "__dict__", {}).values())
    held = list(source.__defaults__ or ())
    codes = [source.__code__, *filter(inspect.iscode, source.__code__.co_consts)]
    held += [source.__globals__.get(name) for code in codes for name in code.co_names]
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
    return any(hasattr(kind, name) for name in ("__next__", "get_nowait", "recv", "popleft"))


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
