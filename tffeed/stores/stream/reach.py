"""The values that a function or an iterable can get at, going by the names in the user's code.

None of that code runs here: attributes are looked up in dicts, past any property.
"""

import inspect
import os
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

_MOST_VALUES = 2000
_MOST_MEMBERS = 8  # Of a collection, which may well be the data itself.
_IMPLIED = {"__call__", "__init__", "__iter__", "__getitem__", "__enter__", "__wrapped__"}
_INERT = str | bytes | int | float | None
_TFFEED = f"{Path(__file__).parents[2]}{os.sep}"
_LIBRARIES = sysconfig.get_path("stdlib"), "<frozen", "site-packages", "dist-packages", _TFFEED


def reachable_from(source: Any) -> list[Any]:
    """Nearest first. Each function that is found adds names, which may lead further."""
    home, names = getattr(source, "__module__", None), set(_IMPLIED)
    found = {id(source): source}
    owner = source.__self__ if isinstance(source, MethodType) else source
    found |= {id(value): value for value in _attributes(owner).values()}
    known = None
    while known != (known := (len(found), len(names))):
        for value in list(found.values()):
            if len(found) < _MOST_VALUES:
                if _is_users(value, home):
                    names.update(_names_in(value.__code__))
                parts = _parts(value, names, home)
                found |= {id(part): part for part in parts if not isinstance(part, _INERT)}
    return list(found.values())[1:]


def _parts(value: Any, names: set[str], home: str | None) -> Iterator[Any]:
    kind = type(value)
    if _is_users(value, home):
        yield from map(value.__globals__.get, _names_in(value.__code__))
        yield from [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # Not assigned yet.
                yield cell.cell_contents
    elif issubclass(kind, partial):
        yield from [value.func, *value.args, *value.keywords.values()]
    elif issubclass(kind, property | cached_property):
        yield value.fget if issubclass(kind, property) else value.func
    elif inspect.isroutine(value):  # A method, perhaps of a built-in type, such as `rows.pop`.
        yield from (getattr(value, name, None) for name in ("__self__", "__func__"))
    elif issubclass(kind, dict):
        yield from list(islice(dict.values(value), _MOST_MEMBERS))
        yield from (dict.get(value, name) for name in names)
    elif kind in (list, deque) or issubclass(kind, tuple):
        yield from list(islice(value, _MOST_MEMBERS))
    own = _attributes(value)
    # A library's iterable, such as a progress bar, draws from what it holds under any name.
    wraps = isinstance(iterate := getattr(kind, "__iter__", None), FunctionType)
    if wraps and not _is_users(iterate, home):
        yield from list(own.values())
    for space in [own, *map(vars, (value if issubclass(kind, type) else kind).__mro__)]:
        for part in map(space.__getitem__, sorted(names.intersection(space))):
            with suppress(AttributeError, TypeError):  # A slot that is empty, or seen on its class.
                yield part.__get__(value) if type(part) is MemberDescriptorType else part


def _attributes(value: Any) -> dict[str, Any]:
    with suppress(AttributeError, TypeError):
        return dict(object.__getattribute__(value, "__dict__"))
    return {}


def _is_users(value: Any, home: str | None) -> bool:
    """Whether it is a function from the source's own module, or from one that is not installed."""
    if type(value) is not FunctionType:
        return False
    file = value.__code__.co_filename
    return value.__module__ == home or not any(folder in file for folder in _LIBRARIES)


def _names_in(code: CodeType) -> Iterator[str]:
    """Its globals and attributes, and the strings that may be keys."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str):
            yield constant
