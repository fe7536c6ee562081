"""Numbers, text and times that are fed as they are, in the dtype asked for and with gaps filled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

from tffeed.convert.cells import cell_kind
from tffeed.core.column import ALL, TIMES, Column, Positions
from tffeed.core.keys import KeyPath, describe
from tffeed.encode.codecs.base import Codec, Raw
from tffeed.encode.columns import casts, checks
from tffeed.encode.columns.dtypes import FLOAT32, is_float, may_be_ids
from tffeed.encode.columns.faults import Faults
from tffeed.encode.columns.parsing import parsed
from tffeed.encode.columns.scalars import fitted
from tffeed.encode.columns.shapes import HOLDS, conform
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.fields.leaf import Leaf

# What other libraries take in place of a value.
_METHODS = {"mean", "median", "mode", "most_frequent", "ffill", "bfill", "interpolate"}


@dataclass(frozen=True)
class Values(Codec):
    role = "x"
    mend: ClassVar = checks.Mend(
        "Pass fill= with a value of the column's kind (a dict gives one per column; np.nan lets "
        "NaN through where the dtype is a float), or drop those rows.",
        "Clip it, turn it into NaN for fill= to replace, or pass fill=np.nan to let it through.",
    )

    # For each column of a frame or an array, or once for all:
    fills: tuple[Any, ...] = (None,)  # What replaces missing values; None refuses them.
    exact: tuple[bool, ...] = (False,)  # Whether whole numbers must survive the cast.
    zone: str | None = None  # Of dates, which are fed in UTC.

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        codec, fill = cls._as_given(leaf), leaf.options["fill"]
        if fill.by_key or leaf.sample[0].missing is not None:
            codec = codec._widened(leaf, leaf.option("fill"))
        return codec.filled(fill)._keeping_ids(leaf)._padding(leaf)

    @classmethod
    def _as_given(cls, leaf: Leaf, as_float: bool = False) -> Self:
        width = len(leaf.sample)
        return cls(
            *leaf.form(as_float),
            fills=(None,) * width,
            exact=(False,) * width,
            zone=leaf.sample[0].zone,
        )

    def _widened(self, leaf: Leaf, fill: Any) -> Self:
        """As float32, if a column of ints or bools is to hold a fill such as NaN or 0.5."""
        if leaf.asked[0] is not None or self.kind != "number":
            return self
        own, as_float = (fitted(fill, "number", dtype) for dtype in (self.numpy_dtype, FLOAT32))
        return replace(self, dtype=FLOAT32.name) if own is None and as_float is not None else self

    def _keeping_ids(self, leaf: Leaf) -> Self:
        shape = () if self.columns else self.shape
        pairs = zip(leaf.asked, leaf.typical, strict=True)
        flags = (may_be_ids(own, shape) if asked is None else (False,) for asked, own in pairs)
        return replace(self, exact=tuple(flag for own in flags for flag in own))

    def _padding(self, leaf: Leaf) -> Self:
        if not self.ragged:
            return self
        value, is_text = leaf.pad_value, self.kind == "text"
        if (pad := fitted(value, self.kind, self.numpy_dtype)) is not None:
            return replace(self, pad=pad)
        if leaf.options["pad_value"].by_key or (cell_kind(value) == "text") == is_text:
            raise ValueError(
                f"pad_value={value!r} does not fit {describe(self.path)}, which is "
                f"{'text' if is_text else self.dtype}. Pass another value or dtype."
            )
        return replace(self, pad="" if is_text else 0)

    @property
    def column_keys(self) -> list[KeyPath]:
        return [(name, *self.keys) for name in self.columns] if self.columns else [self.keys]

    def filled(self, fill: Keyed) -> Self:
        """With another `fill`, which changes nothing that a model depends on."""
        return replace(self, fills=tuple(self._fill(fill, keys) for keys in self.column_keys))

    def _fill(self, option: Keyed, keys: KeyPath) -> Any:
        """One value fills the columns that it suits; a value named for a column must suit it."""
        value, is_word = option.get(keys), option.by_key and self.kind == "text"
        names_method = isinstance(value, str) and value.lower() in _METHODS and not is_word
        if callable(value) or names_method:
            raise ValueError(
                f"fill takes values, and {value!r} is a way to find one. To learn it from the "
                'training rows, pass prepare="auto", or Number(impute="mean") for a column.'
            )
        fill = fitted(value, self.kind, self.numpy_dtype)
        if fill in (-math.inf, math.inf):
            raise ValueError(f"fill={value!r} would make the loss NaN. Pass a finite value.")
        if fill is None and value is not None and option.by_key:
            holds = self.dtype if self.kind == "number" else HOLDS[self.kind]
            raise ValueError(f"fill={value!r} does not fit {keys[0]!r}, which holds {holds}.")
        return fill

    def admit(self, raw: Raw, matrix: bool, faults: Faults) -> list[Column]:
        kind, shape = ("number", ()) if matrix else (self.kind, self.shape)
        exacts = [(own,) for own in _each(self.exact, raw)] if matrix else [self.exact]
        admitted = []
        for (address, column), fill, exact in zip(raw, _each(self.fills, raw), exacts, strict=True):
            with faults.at(address):
                if column.kind == "text" and self._parses_text:
                    column = parsed(column, kind)
                admitted.append(conform(column, kind, shape))
                faults.check(address, admitted[-1], partial(self._check, fill, exact))
        return admitted

    @property
    def _parses_text(self) -> bool:
        """JSON and CSV have no other way to write a time."""
        return self.kind in TIMES

    def _check(self, fill: Any, exact: checks.Exact, column: Column) -> None:
        checks.check(column, self.numpy_dtype, fill, exact, self.mend, self._infinities(fill))

    def _infinities(self, fill: Any) -> tuple[float, ...]:
        """Those that the options let through."""
        return (-math.inf, math.inf) if fill != fill else ()

    def encode(self, admitted: Sequence[Column], rows: Positions, matrix: bool) -> Column:
        if matrix:
            return casts.stack(admitted, rows, self.numpy_dtype, _each(self.fills, admitted))
        [column] = admitted
        column = column if rows is ALL and not column.sparse else column.take(rows)
        return casts.cast(column, self.numpy_dtype, self.fills[0])

    def as_given(self, name: str, encoded: Column) -> Column | None:
        names = [str(keys[0]) for keys in self.column_keys]
        if name not in names:
            return None
        at = names.index(name)
        if is_float(self.numpy_dtype) and not self.exact[at]:
            return None
        if self.kind in TIMES and self.dtype == "int64":
            dtype = "M8[ns]" if self.kind == "time" else "m8[ns]"
            return Column(encoded.values.view(dtype), zone=self.zone)
        return Column(encoded.values[:, at]) if self.columns else encoded

    def narrowed(self, names: Sequence[str]) -> tuple[Self, tuple[int, ...] | None]:
        codec, picks = super().narrowed(names)
        if picks is None:
            return codec, None
        fills, exact = (
            tuple(_each(own, self.names)[at] for at in picks) for own in (self.fills, self.exact)
        )
        return replace(codec, fills=fills, exact=exact), picks

    def without_columns(self) -> Self:
        return replace(self, columns=None, fills=self.fills[:1], exact=(False,))


def _each(settings: tuple[Any, ...], columns: Sequence[object]) -> tuple[Any, ...]:
    """A codec learnt from an array has one setting, also when it is applied to a frame."""
    return settings if len(settings) == len(columns) else settings[:1] * len(columns)
