"""Dicts and tuples are flattened to paths at the door, and rebuilt from paths at the exit.

A path starts with a role ("x", "y" or "weight"). After that, a string is a dict key or a
column name, and an int is a position in a tuple.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from tffeed.core.errors import DataError

KeyPath = tuple[str | int, ...]
Address = KeyPath  # A column of the data as given: its leaf's path and, in a frame, its name.
Array = npt.NDArray[Any]
# How neighbouring rows differ from neighbours in the data: after a split, or as cached windows.
Spacing = Literal["holes", "holes between groups", "overlapping"] | None

ROLES = ("x", "y", "weight")


def is_record(value: Any) -> bool:
    """Whether this is one row of a structured array."""
    return isinstance(value, np.void) and value.dtype.names is not None


def is_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and not hasattr(value, "shape")  # SciPy's dok is one too.


def flatten(value: Any, path: KeyPath) -> dict[KeyPath, Any]:
    """Every leaf of `value` by its path. Keys become strings, as Keras needs them."""
    children: dict[Any, Any]
    if is_record(value):
        value = {name: value[name] for name in value.dtype.names}
    if is_dict(value):
        children = {str(key): child for key, child in value.items()}
    elif isinstance(value, tuple):
        children = dict(enumerate(value))
    else:
        return {path: value}
    if not children:
        raise DataError(f"{describe(path)} is an empty {type(value).__name__}. Put data in it.")
    if len(children) != len(value):
        raise DataError(f"{describe(path)} has duplicate keys once they are text: {list(value)}.")
    leaves: dict[KeyPath, Any] = {}
    for key, child in children.items():
        leaves |= flatten(child, (*path, key))
    return leaves


def flatten_roles(*values: Any) -> dict[KeyPath, Any]:
    """The leaves of x, y and weight together; None stands for a role that is absent."""
    leaves: dict[KeyPath, Any] = {}
    for role, value in zip(ROLES, values, strict=False):
        if value is not None:
            leaves |= flatten(value, (role,))
    return leaves


def rebuild(leaves: Mapping[KeyPath, Any], role: str) -> Any:
    """The structure that holds the leaves of one role, or None if it has none."""
    return _nest([(path[1:], leaf) for path, leaf in leaves.items() if path[0] == role])


def _nest(leaves: list[tuple[KeyPath, Any]]) -> Any:
    if not leaves:
        return None
    if not leaves[0][0]:
        return leaves[0][1]
    groups: dict[str | int, list[tuple[KeyPath, Any]]] = {}
    for path, leaf in leaves:
        groups.setdefault(path[0], []).append((path[1:], leaf))
    if isinstance(leaves[0][0][0], int):
        return tuple(_nest(groups[position]) for position in sorted(groups))
    return {key: _nest(group) for key, group in groups.items()}


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same dicts and tuples, with the function applied to what they hold."""
    if is_dict(tree):
        return {key: map_leaves(function, child) for key, child in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_leaves(function, child) for child in tree)
    return None if tree is None else function(tree)


def values_of(option: Any) -> list[Any]:
    """The values of an option that may be given by key."""
    if is_dict(option):
        return [value for child in option.values() for value in values_of(child)]
    return [] if option is None else [option]


def describe(path: KeyPath) -> str:
    """A path as the user would write it: x['age']."""
    role = "sample_weight" if path[0] == "weight" else path[0]
    return f"{role}" + "".join(f"[{key!r}]" for key in path[1:])


def of_role(paths: Iterable[KeyPath], role: str) -> list[KeyPath]:
    return [path for path in paths if path[0] == role]
