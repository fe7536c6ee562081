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
        on_arrays, hooks = {}, []
        for place, step in enumerate(augment if isinstance(augment, list | tuple) else [augment]):
            for path, own in flatten(step, ("x",)).items() if step != {} else ():
                if isinstance(own, ArrayAugment):
                    if place:
                        raise ValueError(
                            f"{type(own).__name__} works on the stored pixels, so it must be the "
                            "first in augment's list. Give one, with all of its settings."
                        )
                    on_arrays[path] = own
                elif isinstance(own, type) and issubclass(own, ArrayAugment):
                    raise TypeError(f"augment got a class. Call it: {own.__name__}(...).")
                elif own is not None:
                    function("augment", own)
            rest = map_leaves(lambda own: None if isinstance(own, ArrayAugment) else own, step)
            if values_of(rest):
                hooks.append(rest)
        return cls(on_arrays, tuple(hooks))
