"""`Pad`: how rows of varying length become a batch."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tffeed.core.arguments import choice, flag, whole
from tffeed.core.keys import Array

# 8, 12, 16, 24, ...: few shapes to compile for, and at most a third of a row is added.
ROUNDED_LENGTHS = np.array([each << power for power in range(28) for each in (8, 12)])


@dataclass(frozen=True)
class Pad:
    """A `pad_value` that also says how long a batch's rows become, and where the padding goes.

    Args:
        value: What fills the rows up.
        length: "longest" in the batch; "rounded" up to 8, 12, 16, 24, 32, 48, ..., but not past
            the data's longest row; or an int. The default is "longest", or "rounded" with bucket.
        truncate: Cut a row that is longer than an int length, on the padded side.
        side: "right" or "left".
    """

    __module__ = "tffeed"

    value: Any = 0
    length: int | Literal["longest", "rounded"] | None = None
    truncate: bool = False
    side: Literal["right", "left"] = "right"

    def __post_init__(self) -> None:
        if self.value is None:
            raise TypeError("Pad needs a value to pad with, such as 0.")
        choice("side", self.side, ["right", "left"])
        if isinstance(self.length, str):
            choice("length, if not an int,", self.length, ["longest", "rounded"])
        elif self.length is not None:
            object.__setattr__(self, "length", whole("length", self.length, 1))
        object.__setattr__(self, "truncate", flag("truncate", self.truncate))
        if self.truncate and self.static_length is None:
            raise ValueError("truncate needs a length to cut at. Pass an int as length.")

    @property
    def static_length(self) -> int | None:
        return self.length if isinstance(self.length, int) else None

    def widths(self, longest: Array, limit: int | None) -> Array:
        """The length of batches that have these longest rows. Rounding stops at `limit`."""
        if self.length != "rounded":
            return longest if self.static_length is None else np.full_like(longest, self.length)
        rounded: Array = ROUNDED_LENGTHS[ROUNDED_LENGTHS.searchsorted(longest)]
        return rounded if limit is None else np.maximum(np.minimum(rounded, limit), longest)
