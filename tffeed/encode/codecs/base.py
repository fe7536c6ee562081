"""A codec describes one field, which is one array of a batch, and does all that is done to it.

learn     once, from a sample and the options
admit     check raw columns, and bring them into shape
encode    admitted rows to the form that buffers and caches hold
finish    encoded rows to what a model takes
to_json   store what was learnt
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

from tffeed.core.column import TIMES, Column, Positions
from tffeed.core.errors import listing
from tffeed.core.keys import Address, Array, KeyPath
from tffeed.core.lazy import lazy
from tffeed.core.pad import Pad
from tffeed.encode.columns.dtypes import Dtype, as_dtype
from tffeed.encode.columns.faults import Faults
from tffeed.encode.columns.padding import padded
from tffeed.encode.columns.shapes import Shape
from tffeed.encode.fields.leaf import Leaf

Raw = Sequence[tuple[Address, Column]]

# The format gives every field these keys, whether its codec has them or not.
_BLANK: dict[str, Any] = {"fills": (None,), "exact": (False,)}
_BLANK |= dict.fromkeys(
    ["columns", "pad", "origin", "n_classes", "classes", "ignore", "label_dtype"]
)


@dataclass(frozen=True)
class Codec(ABC):
    role: ClassVar[str]
    mark: ClassVar[str] = "path"  # The stored key that tells it from the role's later codecs.
    rescales: ClassVar[bool] = False  # Whether an encoded 0 may stand for another value.
    must_learn: ClassVar[bool] = False  # Whether it can be fed only once all rows have been seen.
    is_dear: ClassVar[bool] = False  # Whether encoding a row costs far more than copying it.

    path: KeyPath
    kind: str  # What the raw values are: "number", "text", "time" or "duration".
    dtype: str  # Once encoded; "object" for text.
    shape: Shape  # Of an encoded row. A first axis of None varies from row to row.
    columns: tuple[str, ...] | None = None  # The frame's columns that it is made of.
    pad: Any = None
    _: KW_ONLY
    # What a `Pad` asked for beyond its defaults.
    pad_length: Any = None
    pad_side: Any = None
    truncate: bool | None = None
    pad_limit: int | None = None  # Where rounding stops. A recipe sets it from its own data.

    @classmethod
    def suits(cls, leaf: Leaf) -> bool:
        return True

    @classmethod
    @abstractmethod
    def learn(cls, leaf: Leaf) -> Self: ...

    @abstractmethod
    def admit(self, raw: Raw, matrix: bool, faults: Faults) -> list[Column]:
        """With `matrix`, the columns are a frame's. What is wrong is added to `faults`."""

    @abstractmethod
    def encode(self, admitted: Sequence[Column], rows: Positions, matrix: bool) -> Column: ...

    def finish(self, column: Column, batch_size: int) -> Column:
        return (
            padded(column, self.padding, batch_size, self.pad_limit)[0] if self.ragged else column
        )

    @lazy
    def padding(self) -> Pad:
        """How encoded rows are padded, if they vary."""
        return Pad(self.pad, self.pad_length, bool(self.truncate), self.pad_side or "right")

    def padded_by(self, pad: Pad) -> Self:
        side = None if pad.side == "right" else pad.side
        return replace(self, pad_length=pad.length, pad_side=side, truncate=pad.truncate or None)

    def finished_pad(self, one_hot: bool) -> Any:
        """What padding is in a finished batch."""
        return self.pad

    def to_json(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        stored = _BLANK | {key: value for key, value in own.items() if value is not None}
        return {key: to_plain(value) for key, value in stored.items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        unused = _BLANK.keys() - {each.name for each in fields(cls)}
        return cls(**{key: from_plain(stored[key]) for key in stored.keys() - unused})

    @lazy
    def numpy_dtype(self) -> Dtype:
        return as_dtype(self.dtype)

    @property
    def ragged(self) -> bool:
        return self.shape[:1] == (None,)

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        """The shape without a first axis that varies."""
        return tuple(size for size in self.shape if size is not None)

    @property
    def keys(self) -> KeyPath:
        """The names that a per-key option may use for this field, the most specific first."""
        return self.path[::-1]

    @property
    def sources(self) -> tuple[Address, ...] | None:
        """The columns that it is made of, if its path does not lead to them."""
        return None

    @property
    def addresses(self) -> Sequence[Address]:
        """Where an input's columns were in the data."""
        return self.sources or [(*self.path, name) for name in self.columns or ()] or [self.path]

    @property
    def holds(self) -> str:
        """A few words for a summary."""
        if self.columns:
            return f"columns {listing(self.columns, 6)}"
        return "nanoseconds" if self.kind in TIMES else ""

    @property
    def is_small(self) -> bool:
        """Whether a row is encoded as a few codes, so that keeping all rows costs little."""
        return self.kind == "text"

    @property
    def row_bytes(self) -> int | None:
        """The size of an encoded row, if the codec knows it better than a sample shows."""
        return None

    def takes_columns(self, count: int) -> bool:
        return self.shape == (count,)

    def ignored(self, encoded: Array) -> Array | None:
        """Which values count for nothing, if any can."""
        return None

    def as_given(self, name: str, encoded: Column) -> Column | None:
        """The raw column of that name, if it is in this field and encoding merged no values."""
        return encoded if not self.columns and name == str(self.keys[0]) else None

    @property
    def names(self) -> tuple[str, ...]:
        """The columns or the key that it is made of."""
        return self.columns or tuple(map(str, self.path[1:][-1:]))

    def narrowed(self, names: Sequence[str]) -> tuple[Self, tuple[int, ...] | None]:
        """The field that some of its `names` make, and where they are on its last axis."""
        if not self.columns:
            return self, None
        picks = tuple(map(self.columns.index, names))
        return replace(self, columns=tuple(names), shape=(len(names),)), picks

    def without_columns(self) -> Self:
        """For rows that are no longer made of a frame's columns, such as stored windows."""
        return replace(self, columns=None)


def to_plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    return value


def from_plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(from_plain, value))
    if isinstance(value, Mapping):
        return bytes.fromhex(value["bytes"]) if "bytes" in value else float(value["float"])
    return value
