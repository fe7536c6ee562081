"""A column that `prepare` is to work on, in the form that learners and steps take.

Numbers are floats with NaN for a gap, dates and int categories are int64 with the minimum, and
text has "". A cache that is made before learning holds these.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from tffeed.core.column import ALL, TIMES, Column, Positions
from tffeed.core.keys import Address, Array, KeyPath, describe
from tffeed.core.preparing import AS_IT_IS, RULES, Category, ColumnRule, Date, Number
from tffeed.encode.codecs.target import Target
from tffeed.encode.codecs.values import Values
from tffeed.encode.columns import casts, checks
from tffeed.encode.columns.dtypes import TEXT
from tffeed.encode.columns.faults import refuse
from tffeed.encode.columns.parsing import NO_TIME, blank
from tffeed.encode.columns.shapes import row_shape
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.fields.leaf import Leaf

NOT_LEARNT = (
    "This feeder has prepare, and has not learnt yet. Use feeder.learn() to learn from all its "
    "rows, or the parts from split() or kfold(), which learn from the first part."
)


@dataclass(frozen=True)
class Unprepared(Values):
    mark = "rule"
    mend = checks.Mend(
        "Give Number an impute, or drop those rows.",
        "Clip it, or turn it into NaN, which is a gap.",
    )
    must_learn = True

    rule: tuple[Any, ...] = ("auto",)  # The rule's name and arguments. "auto" stays only for text.
    merged: bool = False  # Whether it joins its frame's "numbers" or "categories".

    @classmethod
    def suits(cls, leaf: Leaf) -> bool:
        return leaf.is_prepared

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        codec = cls._for_rule(leaf)
        one_each = codec.shape == () or (codec.is_number and len(codec.fixed_shape) == 1)
        codec = replace(codec, merged=leaf.binding.merges and one_each and not codec.ragged)
        return codec.filled(leaf.options["fill"])._padding(leaf)

    @classmethod
    def _for_rule(cls, leaf: Leaf) -> Self:
        if any(asked is not None and asked is not TEXT for asked in leaf.asked):
            raise ValueError(
                f"dtype cannot be set for {describe(leaf.path)}, since prepare gives float32 "
                "numbers and int32 ids. Name its rule instead, or cast it in input_map."
            )
        form, column = leaf.form(), leaf.typical[0]
        rule = leaf.option("prepare")
        rule = rule if isinstance(rule, ColumnRule) else _suited(form.kind, column)
        if form.kind == "time" and not isinstance(rule, Date):
            raise ValueError(f"{describe(leaf.path)} holds dates. Give it Date(), not {rule}.")
        shape = form.shape if row_shape(column) else ()
        if isinstance(rule, Number):
            kind = "duration" if form.kind == "duration" else "number"
            narrow = shape and form.kind == "number" and np.can_cast(column.values.dtype, "f4")
            dtype = "float32" if narrow else "float64"
            shape = form.shape or ((1,) if cls.role == "x" else ())
        elif isinstance(rule, Date):
            kind, dtype = "time", "int64"
        elif form.kind == "number" and not _shows_no_type(column):
            kind, dtype = "number", "int64"
        else:
            kind, dtype = "text", "object"
        stored = ("auto",) if rule is None else (type(rule).__name__, *astuple(rule))
        form, fills = form._replace(kind=kind, dtype=dtype, shape=shape), (None,) * len(leaf.sample)
        return cls(*form, fills=fills, zone=column.zone, rule=stored)

    @property
    def column_rule(self) -> ColumnRule | None:
        """None for text that "auto" has yet to judge."""
        name, *arguments = self.rule
        return None if name == "auto" else RULES[name](*arguments)

    @property
    def is_number(self) -> bool:
        return self.rule[:1] == ("Number",)

    @property
    def source(self) -> Address:
        return self.path

    @property
    def holds(self) -> str:
        return f"to be prepared: {self.column_rule or 'auto'}"

    def _fill(self, option: Keyed, keys: KeyPath) -> Any:
        if (fill := super()._fill(option, keys)) is not None and fill == fill:
            return fill
        if isinstance(rule := self.column_rule, Number):
            return None if rule.impute is None else math.nan
        return "" if self.kind == "text" else NO_TIME

    @property
    def _parses_text(self) -> bool:
        return self.is_number or super()._parses_text

    def _infinities(self, fill: Any) -> tuple[float, ...]:
        return ()

    def _check(self, fill: Any, exact: checks.Exact, column: Column) -> None:
        values = column.values
        if not column.sparse and values.dtype.kind == "f":
            if not self.is_number:
                fractions = (values != np.rint(values)) & ~column.gaps()
                fix = "Category takes text or whole numbers. Convert it with astype(str)."
                refuse(column, fractions, "a fraction", fix)
            elif (
                self._keeps_gaps(column, fill)
                and values.itemsize <= self.numpy_dtype.itemsize
                and not np.isinf(values).any()
            ):
                return
        super()._check(fill, exact, column)

    def encode(self, admitted: Sequence[Column], rows: Positions, matrix: bool) -> Column:
        if matrix or not self._keeps_gaps(column := admitted[0], self.fills[0]):
            return super().encode(admitted, rows, matrix)
        return casts.cast(column if rows is ALL else column.take(rows), self.numpy_dtype, None)

    def _keeps_gaps(self, column: Column, fill: Any) -> bool:
        """Whether its gaps are NaN already, and stay so. Most columns then need no copy."""
        return (
            fill != fill
            and column.kind == "number"
            and column.missing is None
            and not column.sparse
        )

    def as_given(self, name: str, encoded: Column) -> Column | None:
        fill = self.fills[0]
        if self.columns or name != str(self.keys[0]) or self.kind == "duration":
            return None
        if not (fill in (None, "", NO_TIME) or fill != fill):
            return None
        if encoded.words is not None:
            return replace(encoded, missing=blank(encoded.words).take(encoded.values))
        if self.is_number:  # Beyond this, float64 may have merged ids.
            return None if (abs(encoded.values) >= 2**53).any() else encoded
        values = encoded.values.view("M8[ns]") if self.kind in TIMES else encoded.values
        return Column(values, encoded.values == NO_TIME, offsets=encoded.offsets, zone=self.zone)


@dataclass(frozen=True)
class UnpreparedTarget(Target, Unprepared):
    mark = "rule"

    @classmethod
    def suits(cls, leaf: Leaf) -> bool:
        named = leaf.options["prepare"].by_key
        return named and leaf.option("prepare") not in (None, AS_IT_IS, "auto")

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        if not isinstance(leaf.option("prepare"), Number) or leaf.has_classes:
            raise ValueError(
                f"prepare names the label {leaf.keys[0][0]!r}, but a label can only be scaled, "
                "with Number, and only if it has no classes. Leave it out of prepare."
            )
        codec = replace(cls._for_rule(leaf), dtype="float64", **cls._learn_label(leaf))
        return codec._ignoring(leaf)._padding(leaf)._with_finite_pad(leaf)

    @property
    def source(self) -> Address:
        return self.origin or self.path

    @property
    def decodes(self) -> bool:
        return True

    def decode(self, predictions: Any, threshold: float) -> NoReturn:
        raise ValueError(NOT_LEARNT)

    def counted(self, encoded: Array) -> Array:
        """With NaN for the labels that are ignored."""
        ignored = self.ignored(encoded)
        return encoded if ignored is None else np.where(ignored, np.nan, encoded)


def _suited(kind: str, column: Column) -> ColumnRule | None:
    if kind == "time":
        return Date()
    if column.categories is not None and kind != "duration":
        return Category()
    return None if kind == "text" else Number()


def _shows_no_type(column: Column) -> bool:
    """Cells that are all null come as floats, whatever they stand in for."""
    values = column.values
    return bool(
        values.dtype.kind == "f" and values.size and not column.sparse and column.gaps().all()
    )
