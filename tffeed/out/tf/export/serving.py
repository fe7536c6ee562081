"""What a feeder does to raw columns and to scores, as operations in a graph."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tffeed.core.keys import Address, describe
from tffeed.encode.codecs import Classes, Codec, Label, Values
from tffeed.encode.codecs.prepared import Prepared, PreparedTarget
from tffeed.encode.codecs.tags import Tags
from tffeed.encode.columns.dtypes import is_float
from tffeed.encode.columns.parsing import NO_TIME
from tffeed.encode.prepare.ops import Ops
from tffeed.encode.prepare.steps import UNSEEN, Lookup, Scaling
from tffeed.out.tf.graphs import asserting
from tffeed.out.tf.wire import Tensor


class GraphOps(Ops):
    math = tf.math

    def __init__(self, name: str = "") -> None:
        self._name = name  # What `refuse` is about.
        self._tables: list[Any] = []  # A graph alone would not keep them alive.

    def cast(self, values: Tensor, dtype: str) -> Tensor:
        return tf.cast(values, dtype)

    def fill(self, values: Tensor, gaps: Tensor, value: Any) -> Tensor:
        return tf.where(gaps, tf.constant(value, values.dtype), values)

    def pick(self, values: Tensor, positions: tuple[int, ...]) -> Tensor:
        return tf.gather(values, positions, axis=-1)

    def join(self, parts: list[Tensor]) -> Tensor:
        return tf.concat(parts, -1)

    def look_up(self, step: Lookup, values: Tensor) -> Tensor:
        ids = step.table(text=values.dtype == tf.string)
        with tf.init_scope():
            keys = tf.constant(np.array(list(ids), values.dtype.as_numpy_dtype))
            numbers = tf.constant(np.fromiter(ids.values(), np.int32))
            table = tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(keys, numbers), UNSEEN
            )
        self._tables.append(table)
        return table.lookup(values)

    def refuse(self, values: Tensor, wrong: Tensor, problem: str, fix: str) -> Tensor:
        row = tf.where(wrong)[:1, 0]
        message = f"{self._name} has {problem}. {fix} The first is in row"
        with asserting(tf.size(row) < 1, message, row):
            return tf.identity(values)


class Input(NamedTuple):
    """One tensor that the served model takes: a column of a field, or all of it."""

    address: Address
    field: Values
    place: int

    @property
    def spec(self) -> tuple[tuple[int | None, ...], Any]:
        field, dtype = self.field, self.field.numpy_dtype
        is_column = field.columns or (self.address[1:] and field.shape in ((), (1,)))
        if dtype.hasobject:
            dtype = tf.string
        elif is_column and dtype.kind != "c" and dtype != np.uint64:
            dtype = np.dtype(np.float64 if is_float(dtype) else np.int64)
        return (None,) if is_column else (None, *field.shape), dtype

    def encoded(self, values: Tensor) -> Tensor:
        """Checked, filled and cast, as the field's codec does it."""
        field, ops = self.field, GraphOps(describe(self.address))
        fill, own = field.fills[self.place % len(field.fills)], values.dtype
        keeps_nan = fill != fill  # NaN as a fill leaves gaps, and in plain values infinities.
        if own.is_floating and not keeps_nan:
            values = self._filled(ops, values, tf.math.is_nan(values), fill)
        elif own in (tf.string, tf.int64):
            gaps = tf.equal(values, "" if own == tf.string else NO_TIME)
            values = self._filled(ops, values, gaps, fill)
        if own.is_floating and (field.must_learn or not keeps_nan):
            values = ops.refuse(values, tf.math.is_inf(values), "an infinite value", "Clip it.")
        if own != tf.string and own != field.dtype:
            values = self._narrowed(ops, values)
        return tf.reshape(values, [-1, *((1,) if field.columns else field.shape)])

    def _filled(self, ops: GraphOps, values: Tensor, gaps: Tensor, fill: Any) -> Tensor:
        if fill is not None:
            return ops.fill(values, gaps, fill)
        return ops.refuse(values, gaps, "a missing value", "Nothing fills it, so give a value.")

    def _narrowed(self, ops: GraphOps, values: Tensor) -> Tensor:
        field = self.field
        cast = tf.cast(values, field.dtype)
        wrong = tf.cast(cast, values.dtype) != values
        if values.dtype.is_floating:
            is_id = field.exact[self.place % len(field.exact)] & (tf.round(values) == values)
            wrong &= is_id | tf.math.is_inf(cast)
        return ops.refuse(cast, wrong, f"a value that {field.dtype} cannot hold", "Check it.")


def inputs_of(field: Codec) -> list[Input]:
    if isinstance(field, Prepared):
        return [Input(raw.path, raw, 0) for raw in field.inputs]
    if not isinstance(field, Values):
        raise ValueError(f"export cannot put {describe(field.path)} into a graph.")
    return [Input(address, field, place) for place, address in enumerate(field.addresses)]


def encoded(field: Codec, given: dict[Address, Tensor], ops: GraphOps) -> Tensor:
    inputs = inputs_of(field)
    columns = [own.encoded(given[own.address]) for own in inputs]
    if not isinstance(field, Prepared):
        return tf.concat(columns, -1)
    for at, (own, step) in enumerate(zip(inputs, field.steps, strict=True)):
        if isinstance(step, Scaling):
            columns[at] = step.check(GraphOps(describe(own.address)), columns[at])
    return field.apply(ops, columns)


def decoded(label: Label, scores: Tensor) -> Tensor:
    if isinstance(label, PreparedTarget):
        return label.unscaled(GraphOps(), scores)
    if not isinstance(label, Classes):
        return scores
    label.decode(np.zeros([size or 1 for size in scores.shape]), 0.5)  # It checks the shape.
    ops = GraphOps(f"The prediction for {label.name}")
    scores = ops.refuse(scores, tf.math.is_nan(scores), "NaN", "It names no class.")
    if isinstance(label, Tags):  # A signature cannot give lists of varying length.
        return scores > 0.5
    scores = scores[..., None] if scores.shape.rank == len(label.shape) + 1 else scores
    one_score = scores.shape[-1] == 1
    ids = tf.cast(scores[..., 0] > 0.5, tf.int64) if one_score else tf.argmax(scores, -1)
    return tf.gather(label.class_array, ids)
