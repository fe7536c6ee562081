"""Learn a schema from a sample of the data, or apply a given schema to other data."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tffeed.encode.binding import Binding, Bindings, bind, rebind
from tffeed.encode.classes import learn_classes
from tffeed.encode.dtypes import (
    FLOAT32,
    INT64,
    TEXT,
    Dtype,
    as_dtype,
    default_dtype,
    is_float,
    matrix_dtype,
    may_be_ids,
    parse_dtype,
)
from tffeed.encode.encoder import Encoder
from tffeed.encode.keyed import Keyed
from tffeed.encode.scalars import fitted, plain_scalar
from tffeed.encode.schema import Field, Schema
from tffeed.encode.shapes import HOLDS, Shape, row_shape
from tffeed.errors import DataError, listing
from tffeed.options import Options
from tffeed.sources.base import SAMPLE_ROWS, Source
from tffeed.sources.cells import cell_kind, from_cells, is_null
from tffeed.sources.column import Column
from tffeed.structure import Path, describe, of_role

# What other libraries take in place of a value.
_METHODS = {"mean", "median", "mode", "most_frequent", "ffill", "bfill", "interpolate"}


def plan(source: Source, options: Options, schema: Schema | None) -> Encoder:
    if schema is None:
        bindings = bind(source.layout, options)
        fields = _Planner(source, options, bindings).fields(*bindings)
        return Encoder(Schema(fields, bool(options.one_hot)), bindings)
    bindings = rebind(source.layout, schema, options.sample_weight)
    kept = schema.of_role("x", "y")
    weights = _Planner(source, options, bindings, kept).fields(*of_role(bindings, "weight"))
    return Encoder(replace(schema, fields=kept + weights), bindings)


def refill(schema: Schema, fill: Any) -> Schema:
    """The schema with another `fill`, which changes nothing that a model depends on."""
    keys = {
        f.path: [(name, *f.keys) for name in f.columns or f.keys[:1]] for f in schema.of_role("x")
    }
    option = Keyed("fill", fill, [own for columns in keys.values() for own in columns], "x")
    fields = [
        replace(f, fills=tuple(_fill(option, own, f) for own in keys[f.path]))
        if f.path in keys
        else f
        for f in schema.fields
    ]
    return replace(schema, fields=tuple(fields))


class _Leaf(NamedTuple):
    """What a field is planned from. The lists have an entry for each of its columns."""

    path: Path
    binding: Binding
    keys: list[Path]
    columns: list[Column]
    asked: list[Dtype | None]

    def may_be_ids(self, field: Field) -> tuple[bool, ...]:
        shape = () if self.binding.matrix else field.shape
        return tuple(
            flag
            for asked, column in zip(self.asked, self.columns, strict=True)
            for flag in (may_be_ids(column, shape) if asked is None else (False,))
        )

    def widened(self, field: Field, fill: Any) -> Field:
        """As float32, if a column of ints or bools is to hold a fill such as NaN or 0.5."""
        if self.asked[0] is not None or field.kind != "number":
            return field
        own, as_float = (fitted(fill, "number", dtype) for dtype in (field.numpy_dtype, FLOAT32))
        return replace(field, dtype=FLOAT32.name) if own is None and as_float is not None else field


class _Planner:
    def __init__(
        self, source: Source, options: Options, bindings: Bindings, kept: tuple[Field, ...] = ()
    ) -> None:
        self.source, self.bindings, self.planned = source, bindings, {f.path: f for f in kept}
        if kept:  # Only weights are left to plan, and no option applies to them.
            options = Options(options.x, class_weight=options.class_weight, one_hot=options.one_hot)
        self.keys = {path: _keys(path, binding) for path, binding in bindings.items()}
        inputs, labels = (
            [own for path in of_role(bindings, role) for own in self.keys[path]] for role in "xy"
        )
        self.dtype = Keyed("dtype", options.dtype, inputs + labels, "the data")
        self.pad = Keyed("pad_value", options.pad_value, inputs + labels, "the data")
        self.fill = Keyed("fill", options.fill, inputs, "x")
        self.n_classes = Keyed("n_classes", options.n_classes, labels, "y")
        self.classes = Keyed("classes", options.classes, labels, "y")
        self.ignore = Keyed("ignore_label", options.ignore_label, labels, "y")

        counted = [
            bindings[path].addresses[0]
            for path in of_role(bindings, "y")
            if options.class_weight is not None or (self.n_classes.get(self.keys[path][0]) or 0) > 1
        ]
        addresses = [address for binding in bindings.values() for address in binding.addresses]
        self.sample = source.sample(addresses, counted)
        self.uneven = {at for at, c in self.sample.items() if c.rectangular().offsets is not None}

    def fields(self, *paths: Path) -> tuple[Field, ...]:
        self._refuse_non_numbers([b for path in paths if (b := self.bindings[path]).matrix])
        for path in paths:
            self.planned[path] = self._field(path)
        return tuple(self.planned[path] for path in paths)

    def _field(self, path: Path) -> Field:
        binding, keys = self.bindings[path], self.keys[path]
        columns = [_typical(self.sample[at]) for at in binding.addresses]
        asked = [self._asked_dtype(path[0], *each) for each in zip(keys, columns, strict=True)]
        leaf = _Leaf(path, binding, keys, columns, asked)
        if path[0] == "weight":
            field = self._as_given(leaf, as_float=True)
        else:
            field = self._input(leaf) if path[0] == "x" else self._label(leaf)
        if not field.ragged:
            return field
        if field.n_classes:
            return replace(field, label_pad=self._label_pad(field, keys[0]))
        return replace(field, pad=self._pad(field, keys[0]))

    def _as_given(self, leaf: _Leaf, as_float: bool = False) -> Field:
        """The leaf's kind, dtype and shape, before the options of its role."""
        path, (addresses, matrix), _, columns, asked = leaf
        if matrix:
            names = tuple(str(at[-1]) for at in addresses)
            dtype, n = matrix_dtype(path, asked), len(names)
            return Field(path, "number", dtype.name, (n,), names, (None,) * n, (False,) * n)
        kind = "number" if as_float else "text" if asked[0] is TEXT else columns[0].kind
        dtype = FLOAT32 if as_float else default_dtype(columns[0])
        dtype = dtype if asked[0] is None else asked[0]
        return Field(path, kind, dtype.name, self._shape(path, addresses[0], columns[0], kind))

    def _input(self, leaf: _Leaf) -> Field:
        field = self._as_given(leaf)
        if self.fill.by_key or self.sample[leaf.binding.addresses[0]].missing is not None:
            field = leaf.widened(field, self.fill.get(leaf.keys[0]))
        fills = tuple(_fill(self.fill, own, field) for own in leaf.keys)
        return replace(field, fills=fills, exact=leaf.may_be_ids(field))

    def _label(self, leaf: _Leaf) -> Field:
        (addresses, matrix), keys = leaf.binding, leaf.keys[0]
        if matrix:
            self._refuse_options_by_column(leaf)
        classes, n_classes = self.classes.get(keys), self.n_classes.get(keys)
        ignore = plain_scalar(self.ignore.get(keys))
        if cell_kind(ignore) in ("list", "other"):
            raise TypeError(f"ignore_label takes one value, not {ignore!r}. Merge those labels.")
        field = self._as_given(leaf, as_float=n_classes in (0, 1))
        origin = addresses[0] if addresses[0][0] == "x" else None
        field = replace(field, origin=origin, ignore=ignore)
        if classes is not None or (n_classes or 0) > 1:
            sample = [self.sample[at] for at in addresses]
            field = replace(field, label_dtype=None if leaf.asked[0] is None else field.dtype)
            field = learn_classes(field, n_classes, classes, sample, self.source, addresses[0])
            shared = not self.ignore.by_key and len(of_role(self.bindings, "y")) > 1
            if ignore is not None and field.ignore is None and not shared:
                raise ValueError(
                    f"ignore_label={ignore!r} can match no label of {describe(leaf.path)}, which "
                    f"holds {HOLDS[field.kind]}. Pass the label as it is in the data."
                )
            return field
        if ignore is not None:
            field = _ignoring(leaf, field)
        # Labels are cast for regression on request, and a series of floats is a measurement.
        series = not matrix and field.fixed_shape in ((), (1,))
        if n_classes is not None or (series and leaf.columns[0].values.dtype.kind not in "iu"):
            return field
        return replace(field, exact=leaf.may_be_ids(field))

    def _refuse_options_by_column(self, leaf: _Leaf) -> None:
        for option in (self.n_classes, self.classes, self.ignore):
            if any(option.get(own) is not option.get(own[1:]) for own in leaf.keys):
                raise ValueError(
                    f"{describe(leaf.path)} is a frame, which is one label, so its columns cannot "
                    "have options of their own. Pass dict(frame), or a list of names as target."
                )

    def _asked_dtype(self, role: str | int, keys: Path, column: Column) -> Dtype | None:
        applies = role == "x" or (role == "y" and self.dtype.by_key)
        if not applies or (asked := self.dtype.get(keys)) is None:
            return None
        dtype = parse_dtype(asked)
        if column.kind != "text" or dtype is TEXT:
            return dtype
        if self.dtype.by_key:
            raise DataError(f"{keys[0]!r} holds text, which dtype={dtype} does not parse.")
        return None

    def _shape(self, path: Path, address: Path, column: Column, kind: str) -> Shape:
        shape = row_shape(column)
        if not shape:
            in_frame = address != path and address[0] != "x"
            return (1,) if (path[0] == "x" and kind != "text") or in_frame else ()
        if self._varies(path, address):
            return (None, *shape[1:])
        if column.offsets is None:
            return shape
        lengths = column.lengths
        return (int(lengths[0]), *shape[1:])

    def _varies(self, path: Path, address: Path) -> bool:
        if path[0] == "weight":
            labels = [f for at, f in self.planned.items() if at[: len(path)] == ("y", *path[1:])]
            one_each = row_shape(self.sample[address].rectangular()) == (1,)
            return any(field.ragged for field in labels) and not one_each
        if self.pad.get(self.keys[path][0]) is None:
            return False
        if self.pad.by_key or address in self.uneven:
            return True
        # Equally long lists may be chance, unless all rows were seen and others did vary.
        listed = self.sample[address].offsets is not None or self.sample[address].kind == "mixed"
        return listed and not (self.source.complete and self.uneven)

    def _pad(self, field: Field, keys: Path) -> Any:
        value = None if field.path[0] == "weight" else self.pad.get(keys)
        pad = fitted(value, field.kind, field.numpy_dtype)
        other_kind = (cell_kind(value) == "text") != (field.kind == "text")
        if pad is None and value is not None and (self.pad.by_key or not other_kind):
            raise ValueError(
                f"pad_value={value!r} does not fit {describe(field.path)}, which is "
                f"{'text' if field.kind == 'text' else field.dtype}. Pass another value or dtype."
            )
        spoils_loss = isinstance(pad, float) and not math.isfinite(pad)
        if spoils_loss and field.path[0] == "y" and repr(pad) != repr(field.ignore):
            if self.pad.by_key:
                raise ValueError(
                    f"pad_value={value!r} for {describe(field.path)} would make the loss NaN, even "
                    "at weight 0. Pass a finite value; the weights tell which labels are padding."
                )
            return 0
        return ("" if field.kind == "text" else 0) if pad is None else pad

    def _label_pad(self, field: Field, keys: Path) -> int | None:
        """Only a value named for class labels pads them: one meant for x may be no valid id."""
        value = self.pad.get(keys) if self.pad.by_key else 0
        if cell_kind(value) == "text":
            value = field.classes.index(value) if field.classes and value in field.classes else 0
        if (pad := fitted(value, "number", INT64)) is None or (
            field.label_dtype and fitted(value, "number", as_dtype(field.label_dtype)) is None
        ):
            raise ValueError(
                f"pad_value={value!r} does not fit the class ids of {describe(field.path)}, which "
                f"are {field.label_dtype or INT64}. Pass another whole number or dtype."
            )
        return int(pad) or None

    def _refuse_non_numbers(self, matrices: list[Binding]) -> None:
        typical = {
            at: _typical(self.sample[at]) for binding in matrices for at in binding.addresses
        }
        others = [at for at, c in typical.items() if c.kind != "number" or row_shape(c)]
        if others:
            role = others[0][0]
            fix = "Pass by_column=True to feed each column with its own dtype, or choose columns="
            raise DataError(
                f"A frame in {role} becomes one matrix of numbers, but these columns hold text, "
                f"times or lists: {listing([at[-1] for at in others], 50)}. "
                + (f"{fix}." if role == "x" else "Pass a dict of its columns instead.")
            )


def _keys(path: Path, binding: Binding) -> list[Path]:
    """For each of a field's columns, the names that options may use for it."""
    return [(*(at[-1:] if at[1:] else ()), *reversed(path)) for at in binding.addresses]


def _typical(column: Column) -> Column:
    """The column itself, or for one of mixed cells, the first cell that shows a type."""
    if column.kind != "mixed":
        return column
    for row in range(min(len(column), SAMPLE_ROWS)):
        cells = column.take(slice(row, row + 1))
        typed = from_cells(cells.values.ravel()[:1].tolist())
        if typed.kind != "mixed" and len(typed.values) and not typed.gaps().all():
            if column.offsets is None and column.values.ndim == 1:
                return typed
            values = np.zeros(cells.values.shape, typed.values.dtype)
            return Column(values, None, typed.words, cells.offsets)
    return Column(np.zeros(1, FLOAT32))


def _ignoring(leaf: _Leaf, field: Field) -> Field:
    """A label without classes, with its `ignore` as it is after the cast."""
    if field.kind != "number" or cell_kind(field.ignore) != "number":
        raise ValueError(f"ignore_label={field.ignore!r} needs n_classes or classes for text.")
    if is_null(field.ignore):
        field = leaf.widened(field, math.nan)
        return replace(
            field, fills=(fitted(math.nan, "number", field.numpy_dtype),) * len(leaf.keys)
        )
    dtype = field.numpy_dtype
    return replace(field, ignore=float(dtype.type(field.ignore))) if is_float(dtype) else field


def _fill(option: Keyed, keys: Path, field: Field) -> Any:
    """One value fills the columns that it suits; a value named for a column must suit it."""
    value = option.get(keys)
    is_word = option.by_key and field.kind == "text"
    if callable(value) or (isinstance(value, str) and value.lower() in _METHODS and not is_word):
        raise ValueError(
            f"fill takes values, and {value!r} is a way to find one. Learn them from the training "
            "rows, as in fill=train.median(numeric_only=True), or pass a dict by column."
        )
    fill = fitted(value, field.kind, field.numpy_dtype)
    if fill in (-math.inf, math.inf):
        raise ValueError(f"fill={value!r} would make the loss NaN. Pass a finite value.")
    if fill is None and value is not None and option.by_key:
        holds = field.dtype if field.kind == "number" else HOLDS[field.kind]
        raise ValueError(f"fill={value!r} does not fit {keys[0]!r}, which holds {holds}.")
    return fill
