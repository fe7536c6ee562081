"""The frozen description of the data: what `feeder.encoding` and a cache store."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tffeed.encode.dtypes import as_dtype
from tffeed.lazy import lazy
from tffeed.structure import Path

VERSION = 1


@dataclass(frozen=True)
class Field:
    """One leaf of a batch.

    Attributes:
        kind: What the raw values are: "number", "text", "time" or "duration".
        dtype: The encoded dtype; "object" for text. Class labels are encoded as small ints.
        shape: The encoded shape of one row. A first axis of None varies from row to row.
        columns: The frame columns that are stacked into this matrix.
        fills: Per column, what replaces missing values; None refuses them.
        exact: Per column, of a frame or an array, whether whole numbers must survive the cast.
        origin: The column of x that `target` took this label from.
        classes: The class values, unless they are 0..n_classes-1.
        label_dtype: What `dtype` asked for as the dtype of finished class labels.
        label_pad: The finished class id of padding, unless it is 0.
    """

    path: Path
    kind: str
    dtype: str
    shape: tuple[int | None, ...]
    columns: tuple[str, ...] | None = None
    fills: tuple[Any, ...] = (None,)
    exact: tuple[bool, ...] = (False,)
    pad: Any = None
    origin: Path | None = None
    n_classes: int | None = None
    classes: tuple[Any, ...] | None = None
    ignore: Any = None
    label_dtype: str | None = None
    label_pad: int | None = None

    @lazy
    def numpy_dtype(self) -> np.dtype[Any]:
        return as_dtype(self.dtype)

    @lazy
    def class_array(self) -> Any:
        if self.classes is None:
            return np.arange(self.n_classes or 0)
        if self.kind == "text":
            return np.array(self.classes, object)
        unsigned = all(type(value) is int and 0 <= value < 2**64 for value in self.classes)
        return np.array(self.classes, np.uint64 if unsigned and max(self.classes) >> 63 else None)

    @property
    def ragged(self) -> bool:
        return self.shape[:1] == (None,)

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        """The shape without a first axis that varies."""
        return tuple(size for size in self.shape if size is not None)

    @property
    def keys(self) -> Path:
        """The names that a per-key option may use for this field, the most specific first."""
        return (*(self.origin or ())[-1:], *reversed(self.path))


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]
    one_hot: bool

    def of_role(self, *roles: str) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.path[0] in roles)

    def to_json(self) -> dict[str, Any]:
        described = [
            {
                item.name: _to_json(getattr(field, item.name))
                for item in fields(Field)
                if item.name != "label_pad" or field.label_pad  # 0.1.0 cannot read that key.
            }
            for field in self.fields
        ]
        return {"version": VERSION, "one_hot": self.one_hot, "fields": described}

    @classmethod
    def from_json(cls, encoding: Mapping[str, Any]) -> "Schema":
        try:
            if (version := encoding["version"]) <= VERSION:
                described = [{k: _from_json(v) for k, v in f.items()} for f in encoding["fields"]]
                return cls(tuple(Field(**field) for field in described), encoding["one_hot"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(
                "encoding must be the dict that a feeder's `encoding` gave (read JSON text with "
                f"json.loads first). Reading it failed with {error!r}."
            ) from None
        raise ValueError(
            f"The encoding has version {version}, and this tffeed reads up to version {VERSION}. "
            "Upgrade tffeed."
        )


def _to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    return value


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_from_json, value))
    if isinstance(value, Mapping):
        return bytes.fromhex(value["bytes"]) if "bytes" in value else float(value["float"])
    return value
