"""Labels without classes: values to regress on, or whatever the user's loss takes."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tffeed.convert.cells import cell_kind, is_null
from tffeed.core.column import Column
from tffeed.core.errors import listing
from tffeed.core.keys import Array, describe
from tffeed.core.tallies import factorize
from tffeed.encode.codecs.label import Label
from tffeed.encode.codecs.values import Values
from tffeed.encode.columns.checks import Mend
from tffeed.encode.columns.dtypes import is_float
from tffeed.encode.columns.ids import MEND_GAPS
from tffeed.encode.columns.scalars import fitted
from tffeed.encode.fields.leaf import Leaf


@dataclass(frozen=True)
class Target(Label, Values):
    mend = Mend(MEND_GAPS, "Drop those rows, or pass it as ignore_label.")

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        label, regression = cls._learn_label(leaf), leaf.option("n_classes") is not None
        codec = replace(cls._as_given(leaf, as_float=regression), **label)._ignoring(leaf)
        # Labels are cast for regression on request, and a series of floats is a measurement.
        series = not codec.columns and codec.fixed_shape in ((), (1,))
        if not (regression or (series and leaf.typical[0].values.dtype.kind not in "iu")):
            codec = codec._keeping_ids(leaf)
        return codec._padding(leaf)._with_finite_pad(leaf)

    def _ignoring(self, leaf: Leaf) -> Self:
        """With `ignore` as it is after the cast."""
        if self.ignore is None:
            return self
        if self.kind != "number" or cell_kind(self.ignore) != "number":
            raise ValueError(f"ignore_label={self.ignore!r} needs n_classes or classes for text.")
        if is_null(self.ignore):
            codec = self._widened(leaf, math.nan)
            fill = fitted(math.nan, "number", codec.numpy_dtype)
            return replace(codec, fills=(fill,) * len(leaf.sample))
        dtype = self.numpy_dtype
        return replace(self, ignore=float(dtype.type(self.ignore))) if is_float(dtype) else self

    def _with_finite_pad(self, leaf: Leaf) -> Self:
        pad = self.pad
        if not isinstance(pad, float) or math.isfinite(pad) or repr(pad) == repr(self.ignore):
            return self
        if leaf.options["pad_value"].by_key:
            raise ValueError(
                f"pad_value={pad!r} for {describe(self.path)} would make the loss NaN, even at "
                "weight 0. Pass a finite value; the weights tell which labels are padding."
            )
        return replace(self, pad=0)

    def _infinities(self, fill: Any) -> tuple[float, ...]:
        return (self.ignore,) if self.ignore in (-math.inf, math.inf) else ()

    def ignored(self, encoded: Array) -> Array | None:
        if self.ignore is None:
            return None
        ignored: Array = encoded != encoded if is_null(self.ignore) else encoded == self.ignore
        return ignored

    @property
    def has_positions(self) -> bool:
        could_be_ids = self.numpy_dtype.kind in "iu" and self.shape != (1,)
        return len(self.shape) > (0 if could_be_ids else 1)

    def finished_pad(self, one_hot: bool) -> Any:
        return self.pad if self.ignore is None or math.isfinite(self.pad) else 0

    def require_classes(self, option: str) -> None:
        if self.kind != "number" or self.shape not in ((), (1,), (None,)):
            raise ValueError(f"{option} needs n_classes or classes for {describe(self.path)}.")

    def class_codes(self, encoded: Column, option: str) -> Array:
        encoded = encoded.reshaped((len(encoded),))
        self.require_whole(encoded.values, option)
        ignored = self.ignored(encoded.values)
        return np.where(False if ignored is None else ignored, -1, factorize(encoded))

    def _encoded_classes(self, classes: list[Any]) -> Array:
        if not all(cell_kind(value) == "number" and value % 1 == 0 for value in classes):
            raise ValueError(
                f"{self.name} holds numbers, but class_weight has the classes {listing(classes)}."
            )
        return np.array(classes)
