"""A digest of an option's value that is the same in every process that builds it the same way."""

import dis
import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from tffeed.core.signatures import is_layer

_PLAIN = (str, bytes, int, float, complex, range, os.PathLike, type(None))
_DEEPEST = 12
_MOST_VALUES = 1 << 16  # Of an array that a function holds.


def digest_of(*values: Any) -> str:
    hashed = hashlib.blake2b(digest_size=8)
    for part in _parts(values, 0):
        hashed.update(f"{part}\0".encode(errors="backslashreplace"))
    return hashed.hexdigest()


def _parts(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif depth < _DEEPEST:
        yield "("
        for child in _children(value):
            yield from _parts(child, depth + 1)
        yield ")"


def _children(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda item: digest_of(item[0]))
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(digest_of, value))
    if isinstance(value, np.ndarray):
        return [value.shape, *value.flat[:: 1 + value.size // _MOST_VALUES].tolist()]
    if isinstance(value, CodeType):  # Without its name, file and lines, which change nothing.
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType):
        return value.__code__, value.__defaults__, value.__kwdefaults__, _settings_of(value)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if is_layer(value):
        return [_layer(layer) for layer in value._flatten_layers() if not _is_input(layer)]
    if isinstance(value, type | np.dtype | np.ufunc) or inspect.isbuiltin(value):
        return [getattr(value, "__name__", None) or str(value)]
    if is_dataclass(value):
        return type(value), {own.name: getattr(value, own.name) for own in fields(value)}
    if hasattr(value, "__wrapped__"):
        return type(value), value.__wrapped__
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    call = inspect.getattr_static(value, "__call__", None)
    return type(value), call if isinstance(call, FunctionType) else None, _settings(public)


def _settings_of(function: FunctionType) -> dict[str, Any]:
    """The variables that it reads from outside. Those that it assigns to are its state."""
    code = function.__code__
    outside = {k: function.__globals__[k] for k in code.co_names if k in function.__globals__}
    own_module = function.__module__
    outside = {k: v for k, v in outside.items() if _module_of(v, own_module) == own_module}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            outside[name] = cell.cell_contents
    assigned = {step.argval for step in dis.get_instructions(code) if "STORE" in step.opname}
    return _settings({k: v for k, v in outside.items() if k not in assigned and v is not function})


def _module_of(value: Any, default: str) -> str:
    return value.__module__ if isinstance(value, FunctionType) else default


def _settings(named: Mapping[str, Any]) -> dict[str, Any]:
    """Without lists, dicts and the like, which may be logs or caches."""
    kinds = (*_PLAIN, tuple, np.generic, np.ndarray, FunctionType, partial)
    return {k: v for k, v in named.items() if isinstance(v, kinds) or is_layer(v)}


def _layer(layer: Any) -> Any:
    """Without names, which count the layers made so far, and without what building adds."""
    config: dict[str, Any] = {}
    with suppress(NotImplementedError):
        config = {} if hasattr(layer, "layers") else layer.get_config()
    return type(layer), {k: v for k, v in config.items() if k not in ("name", "batch_input_shape")}


def _is_input(layer: Any) -> bool:
    return type(layer).__name__ == "InputLayer"
