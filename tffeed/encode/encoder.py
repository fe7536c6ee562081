"""Apply a schema to raw columns, and report all their faults together."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tffeed.encode import labels, values
from tffeed.encode.binding import Bindings
from tffeed.encode.dtypes import FLOAT32
from tffeed.encode.faults import Refusal, refuse
from tffeed.encode.schema import Field, Schema
from tffeed.encode.shapes import conform
from tffeed.errors import DataError, Fault, report
from tffeed.sources.column import Column, Positions, concat
from tffeed.sources.deferred import Deferred
from tffeed.structure import Array, Path, describe, of_role

_SLICE_BYTES = 8 << 20  # Bounds the temporary arrays of a check.
_SMALLEST_DEFERRED = 1 << 20  # Gathering from many smaller parts would be slow.

# Where some rows stand in the user's data: each row's number, or the first of consecutive ones.
Origin = Array | int

ALL = slice(0, None)


class Rows(NamedTuple):
    """Encoded rows, with their positions in the data first given."""

    columns: dict[Path, Column]
    positions: Array

    @property
    def size(self) -> int:
        return len(self.positions)

    def take(self, rows: Positions) -> "Rows":
        taken = {path: column.take(rows) for path, column in self.columns.items()}
        return Rows(taken, self.positions[rows])

    def after(self, count: int) -> "Rows":
        rest = {path: column.after(count) for path, column in self.columns.items()}
        return Rows(rest, self.positions[count:])

    def cycled(self, count: int) -> "Rows":
        """A copy of the first `count` rows, going round again if there are fewer."""
        return self.take(np.arange(count) % self.size)


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    columns = {path: concat([part.columns[path] for part in parts]) for path in parts[0].columns}
    return Rows(columns, np.concatenate([part.positions for part in parts]))


def origin_of(rows: Positions) -> Origin:
    return int(rows.start) if isinstance(rows, slice) else rows


def slices(n_rows: int, row_bytes: int) -> Iterator[slice]:
    step = max(1, _SLICE_BYTES // row_bytes)
    return (slice(start, start + step) for start in range(0, n_rows, step))


class Encoder:
    """A schema bound to the columns of one source. It is small and picklable, for dask workers."""

    def __init__(self, schema: Schema, bindings: Bindings) -> None:
        self.schema, self.bindings = schema, bindings
        self.fields = {field.path: field for field in schema.fields if field.path in bindings}

    def addresses(self, paths: Sequence[Path]) -> list[Path]:
        return list(dict.fromkeys(at for path in paths for at in self.bindings[path].addresses))

    def encode(
        self, paths: Sequence[Path], raw: Mapping[Path, Column], origin: Origin
    ) -> dict[Path, Column]:
        admitted = self.admit(paths, raw, origin)
        return {path: self.cast(path, columns) for path, columns in admitted.items()}

    def encode_to_keep(
        self, paths: Sequence[Path], raw: Mapping[Path, Column], origin: Origin
    ) -> dict[Path, Column]:
        """Like `encode`, but sparse rows become dense only when they are taken."""
        admitted = self.admit(paths, raw, origin)
        return {path: self._deferred(path, columns) for path, columns in admitted.items()}

    def _deferred(self, path: Path, columns: list[Column]) -> Column:
        field = self.fields[path]
        if any(column.sparse for column in columns):
            part = partial(self._cast_values, path, columns), range(len(columns[0]))
            rows = Deferred([part], (len(columns[0]), *field.fixed_shape), field.numpy_dtype)
            if rows.size * rows.dtype.itemsize >= _SMALLEST_DEFERRED:
                return Column(rows)
        return self.cast(path, columns)

    def _cast_values(self, path: Path, columns: list[Column], rows: Array) -> Any:
        if len(columns) == 1:
            return self.cast(path, columns, rows).values
        ascending, back = np.unique(rows, return_inverse=True)  # Sorted once, not per column.
        return self.cast(path, columns, ascending).take(back).values

    def admit(
        self, paths: Sequence[Path], raw: Mapping[Path, Column], origin: Origin
    ) -> dict[Path, list[Column]]:
        """Each field's columns, checked and in shape. Any of their rows can then be cast."""
        faults: list[Fault] = []
        admitted = {path: self._admit(self.fields[path], raw, origin, faults) for path in paths}
        if faults or (faults := list(_uneven_weights(admitted, origin))):
            raise report(faults)
        return admitted

    def cast(self, path: Path, columns: Sequence[Column], rows: Positions = ALL) -> Column:
        """Some rows of a field's admitted columns, encoded."""
        field = self.fields[path]
        if self.bindings[path].matrix and not field.n_classes:
            return values.stack(columns, rows, field.numpy_dtype, _per_column(field.fills, columns))
        column = columns[0] if rows is ALL and not columns[0].sparse else columns[0].take(rows)
        if not field.n_classes:
            return values.cast(column, field.numpy_dtype, field.fills[0])
        try:
            return labels.to_ids(column, field)
        except Refusal as refusal:  # The caller changed the labels after they were admitted.
            raise report([_located(refusal, path, origin_of(rows), 0)]) from None

    def _admit(
        self, field: Field, raw: Mapping[Path, Column], origin: Origin, faults: list[Fault]
    ) -> list[Column]:
        addresses, matrix = self.bindings[field.path]
        named = [(address, raw[address]) for address in addresses]
        if (
            matrix
            and field.shape != (len(named),)
            and (field.n_classes != len(named) or field.shape)
        ):
            raise DataError(
                f"{describe(field.path)} has {len(named)} columns, but the encoding expects rows "
                f"of shape {field.shape}."
            )
        columns, already = [], len(faults)
        fills = _per_column(field.fills, named)
        exacts = _per_column(field.exact, named) if matrix else [field.exact]
        for (address, column), fill, exact in zip(named, fills, exacts, strict=True):
            try:
                if field.n_classes and labels.is_one_hot(column, field):
                    column = column.rectangular()
                else:
                    column = conform(
                        column, *(("number", ()) if matrix else (field.kind, field.shape))
                    )
            except Refusal as refusal:
                faults.append(_located(refusal, address, origin, 0))
                continue
            columns.append(column)
            if not (field.n_classes and matrix):
                faults += _faults(field, address, column, fill, exact, origin)
        if field.n_classes and matrix and len(faults) == already:
            columns = [values.stack(columns, ALL, FLOAT32, [np.nan] * len(columns))]
            faults += _faults(field, field.path, columns[0], None, False, origin)
        return columns


def _faults(
    field: Field, address: Path, column: Column, fill: object, exact: values.Exact, origin: Origin
) -> Iterator[Fault]:
    small = column.values.size * 8 <= _SLICE_BYTES and not column.sparse
    for rows in [ALL] if small else slices(len(column), column.row_bytes):
        part = column if small else column.take(rows)
        try:
            if field.n_classes:
                labels.to_ids(part, field)
            else:
                mend = _MEND[field.path[0]]
                values.check(part, field.numpy_dtype, fill, exact, mend, _infinities(field, fill))
        except Refusal as refusal:
            yield _located(refusal, address, origin, rows.start)


def _infinities(field: Field, fill: object) -> tuple[float, ...]:
    """Those that the options let through."""
    if field.path[0] == "x" and fill != fill:
        return -np.inf, np.inf
    return (field.ignore,) if field.ignore in (-np.inf, np.inf) else ()


def _uneven_weights(admitted: Mapping[Path, list[Column]], origin: Origin) -> Iterator[Fault]:
    """Weights that are given per position must be as long as their labels."""
    for path in of_role(admitted, "y"):
        given = admitted.get(("weight", *path[1:])) or admitted.get(("weight",)) or admitted[path]
        weights, labels = given[0], admitted[path][0]
        if weights.offsets is not None and labels.offsets is not None:
            try:
                wrong, problem = (
                    weights.lengths != labels.lengths,
                    f"another length than {describe(path)}",
                )
                refuse(Column(weights.lengths), wrong, problem, "Give one weight per row or label.")
            except Refusal as refusal:
                yield _located(refusal, ("weight",), origin, 0)


_MEND: dict[str | int, values.Mend] = {
    "x": values.Mend(
        "Pass fill= with a value of the column's kind (a dict gives one per column; np.nan lets "
        "NaN through where the dtype is a float), or drop those rows.",
        "Clip it, turn it into NaN for fill= to replace, or pass fill=np.nan to let it through.",
    ),
    "y": values.Mend(labels.MEND_GAPS, "Drop those rows, or pass it as ignore_label."),
    "weight": values.Mend(
        "Give those rows a weight; 0 leaves them out of the loss.", "Give it a finite weight."
    ),
}


def _per_column(settings: tuple[Any, ...], columns: Sequence[object]) -> tuple[Any, ...]:
    """A schema learnt from an array has one setting, also when it is applied to a frame."""
    return settings if len(settings) == len(columns) else settings[:1] * len(columns)


def _located(refusal: Refusal, address: Path, origin: Origin, start: int) -> Fault:
    row = refusal.fault.row + start
    row = origin + row if isinstance(origin, int) else int(origin[row])
    return refusal.fault._replace(where=describe(address), row=row)
