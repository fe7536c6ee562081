"""What `augment` may be: hooks for the graph, led by at most one step on the stored arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tffeed.core.arguments import function
from tffeed.core.keys import Array, KeyPath, flatten, map_leaves, values_of


class RowType(NamedTuple):
    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]
    rescaled: bool


class Change(NamedTuple):
    """`apply` takes the arrays at `paths`, and `draws` numbers in [0, 1) for each of their rows."""

    paths: tuple[KeyPath, ...]
    draws: int
    apply: Callable[[Mapping[KeyPath, Array], Array], dict[KeyPath, Array]]


class ArrayAugment(ABC):
    """An augmentation of encoded rows, before their labels are finished. It needs no TensorFlow."""

    @abstractmethod
    def change(self, where: KeyPath, rows: Mapping[KeyPath, RowType]) -> Change:
        """What it does to data like this, when given for the part of x at `where`."""


class Augments(NamedTuple):
    on_arrays: dict[KeyPath, ArrayAugment]
    hooks: tuple[Any, ...]

    @classmethod
    def of(cls, augment: Any) -> "Augments":
        steps = augment if isinstance(augment, list | tuple) else [augment]
        found = [_on_arrays(step) for step in steps]
        if late := [own for step in found[1:] for own in step.values()]:
            raise ValueError(
                f"{type(late[0]).__name__} works on the stored pixels, so it must be the first in "
                "augment's list. Give one, with all of its settings."
            )
        hooks = (map_leaves(_if_hook, step) for step in steps)
        return cls(found[0] if found else {}, tuple(filter(values_of, hooks)))


def _on_arrays(step: Any) -> dict[KeyPath, ArrayAugment]:
    leaves = {} if step == {} else flatten(step, ("x",))
    return {path: own for path, own in leaves.items() if isinstance(own, ArrayAugment)}


def _if_hook(own: Any) -> Any:
    if isinstance(own, type) and issubclass(own, ArrayAugment):
        raise TypeError(f"augment got a class. Call it: {own.__name__}(...).")
    return None if isinstance(own, ArrayAugment) else function("augment", own)
