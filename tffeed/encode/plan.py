"""Learn a schema from a sample of the data, or apply a given schema to other data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.encode.binding import Binding, Bindings, bind, rebind
from tffeed.encode.classes import learn_classes
from tffeed.encode.encoder import Encoder
from tffeed.encode.keyed import Keyed
from tffeed.encode.scalars import fitted, plain_scalar
from tffeed.encode.schema import Field, Schema, as_dtype
from tffeed.encode.shapes import Shape, row_shape
from tffeed.encode.values import Dtype, is_float
from tffeed.errors import DataError, listing
from tffeed.options import Options
from tffeed.sources.base import SAMPLE_ROWS, Source
from tffeed.sources.cells import cell_kind, from_cells, is_null
from tffeed.sources.column import Column
from tffeed.structure import Path, describe, of_role

FLOAT32, INT64, TEXT = np.dtype(np.float32), np.dtype(np.int64), np.dtype(object)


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
        replace(f, fills=tuple(_fill(option, own, f.kind, f.numpy_dtype) for own in keys[f.path]))
        if f.path in keys
        else f
        for f in schema.fields
    ]
    return replace(schema, fields=tuple(fields))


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
            self.planned[path] = self._field(path, self.bindings[path])
        return tuple(self.planned[path] for path in paths)

    def _field(self, path: Path, binding: Binding) -> Field:
        role, keys, address = path[0], self.keys[path], binding.addresses[0]
        columns = [_typical(self.sample[at]) for at in binding.addresses]
        asked = [self._asked_dtype(role, *each) for each in zip(keys, columns, strict=True)]
        kind = "text" if asked[0] is TEXT else columns[0].kind
        if role == "y" and binding.matrix:
            self._refuse_options_by_column(path, keys)
        classes = self.classes.get(keys[0]) if role == "y" else None
        n_classes = self.n_classes.get(keys[0]) if role == "y" else None
        ignore = plain_scalar(self.ignore.get(keys[0])) if role == "y" else None
        if role == "weight" or n_classes in (0, 1) or binding.matrix:
            kind = "number"

        if binding.matrix:
            dtype, shape = _matrix_dtype(path, asked), (len(columns),)
        else:
            dtype = FLOAT32 if role == "weight" or n_classes in (0, 1) else _dtype(columns[0], kind)
            dtype = dtype if asked[0] is None else asked[0]
        field = Field(
            path,
            kind,
            dtype.name,
            shape if binding.matrix else self._shape(path, address, columns[0], kind),
            columns=tuple(str(at[-1]) for at in binding.addresses) if binding.matrix else None,
            origin=address if role == "y" and address[0] == "x" else None,
            ignore=ignore,
        )
        if classes is not None or (n_classes or 0) > 1:
            sample = [self.sample[at] for at in binding.addresses]
            field = replace(field, label_dtype=None if asked[0] is None else dtype.name)
            return learn_classes(field, n_classes, classes, sample, self.source, address)

        fills = [self.fill.get(own) if role == "x" else None for own in keys]
        if role == "y" and ignore is not None:
            if kind != "number" or cell_kind(ignore) != "number":
                raise ValueError(f"ignore_label={ignore!r} needs n_classes or classes for text.")
            fills = [math.nan if is_null(ignore) else None] * len(keys)
        has_gaps = role == "y" or self.fill.by_key or self.sample[address].missing is not None
        if asked[0] is None and kind == "number" and has_gaps and _needs_float(dtype, fills[0]):
            dtype = FLOAT32
        if role == "x":
            fills = [_fill(self.fill, own, kind, dtype) for own in keys]
        elif ignore is not None and is_float(dtype):
            field = replace(field, ignore=float(dtype.type(ignore)))  # As it is after the cast.
        # Labels are cast for regression on request, and a series of floats is a measurement.
        whole = binding.matrix or (kind == "number" and columns[0].values.dtype.kind in "iu")
        checked = role == "x" or (role == "y" and n_classes is None and whole)
        return replace(
            field,
            dtype=dtype.name,
            fills=tuple(fitted(fill, kind, dtype) for fill in fills),
            exact=tuple(
                checked and own is None and _may_be_ids(column)
                for own, column in zip(asked, columns, strict=True)
            ),
            pad=self._pad(field, keys[0], dtype) if field.ragged else None,
        )

    def _refuse_options_by_column(self, path: Path, keys: list[Path]) -> None:
        for option in (self.n_classes, self.classes, self.ignore):
            if any(option.get(own) is not option.get(own[1:]) for own in keys):
                raise ValueError(
                    f"{describe(path)} is a frame, which is one label, so its columns cannot have "
                    "options of their own. Pass dict(frame), or a list of names as target."
                )

    def _asked_dtype(self, role: str | int, keys: Path, column: Column) -> Dtype | None:
        applies = role == "x" or (role == "y" and self.dtype.by_key)
        if not applies or (asked := self.dtype.get(keys)) is None:
            return None
        try:
            dtype = TEXT if isinstance(asked, str) and asked == "string" else as_dtype(asked)
        except TypeError:
            raise TypeError(f"dtype must be a NumPy or TensorFlow dtype, not {asked!r}.") from None
        if dtype.kind in "OUS":
            return TEXT
        if not (dtype.kind in "biuc" or is_float(dtype)):
            raise TypeError(f"TensorFlow has no dtype {dtype}. Ask for a number or text.")
        if column.kind == "text":
            if self.dtype.by_key:
                raise DataError(f"{keys[0]!r} holds text, which dtype={dtype} does not parse.")
            return None
        return dtype.newbyteorder("=")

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

    def _pad(self, field: Field, keys: Path, dtype: Dtype) -> Any:
        value = None if field.path[0] == "weight" else self.pad.get(keys)
        pad = fitted(value, field.kind, dtype)
        other_kind = (cell_kind(value) == "text") != (field.kind == "text")
        if pad is None and value is not None and (self.pad.by_key or not other_kind):
            raise ValueError(
                f"pad_value={value!r} does not fit {describe(field.path)}, which is "
                f"{'text' if field.kind == 'text' else dtype}. Pass another value or dtype."
            )
        return ("" if field.kind == "text" else 0) if pad is None else pad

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


def _dtype(column: Column, kind: str) -> Dtype:
    if kind != "number":
        return TEXT if kind == "text" else INT64
    dtype: Dtype = column.values.dtype.newbyteorder("=")
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize > 4 else dtype


def _matrix_dtype(path: Path, asked: list[Dtype | None]) -> Dtype:
    dtypes = {dtype for dtype in asked if dtype is not None} or {FLOAT32}
    dtype = dtypes.pop()
    if dtypes or dtype is TEXT or (any(own is None for own in asked) and not is_float(dtype)):
        raise ValueError(
            f"{describe(path)} becomes one matrix, which has one dtype of numbers. "
            "Pass by_column=True to give each column its own."
        )
    return dtype


def _needs_float(dtype: Dtype, fill: Any) -> bool:
    """Whether a column of ints or bools is to hold a fill such as NaN or 0.5."""
    return fitted(fill, "number", dtype) is None and fitted(fill, "number", FLOAT32) is not None


def _fill(option: Keyed, keys: Path, kind: str, dtype: Dtype) -> Any:
    """One value fills the columns that it suits; a value named for a column must suit it."""
    value = option.get(keys)
    fill = fitted(value, kind, dtype)
    if fill is None and value is not None and option.by_key:
        holds = "text" if kind == "text" else "times" if kind == "time" else dtype
        raise ValueError(f"fill={value!r} does not fit {keys[0]!r}, which holds {holds}.")
    return fill


def _may_be_ids(column: Column) -> bool:
    """Whether the column has shown only whole numbers. Float arrays are measurements."""
    values = column.values
    if column.kind != "number" or column.sparse or values.dtype.kind not in "iuf":
        return False
    if values.dtype.kind != "f":
        return True
    head = column.take(slice(0, SAMPLE_ROWS))
    one_each = row_shape(column) in ((), (None,))
    return one_each and bool((head.gaps() | (head.values == np.rint(head.values))).all())
