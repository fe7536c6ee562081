"""Apply a schema to raw columns, and report all their faults together."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tffeed.core.column import ALL, Column, Positions
from tffeed.core.deferred import Deferred
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, describe, of_role
from tffeed.encode.codecs.weights import weights_path
from tffeed.encode.columns.faults import Faults, Origin, Refusal, origin_of, refuse
from tffeed.encode.fields.binding import Bindings
from tffeed.encode.lengths import refuse_long_rows, truncated
from tffeed.encode.schema import Schema

_SMALLEST_DEFERRED = 1 << 20  # Gathering from many smaller parts would be slow.


class Encoder:
    """A schema bound to the columns of one source. It is small and picklable, for dask workers."""

    def __init__(self, schema: Schema, bindings: Bindings) -> None:
        self.schema, self.bindings = schema, bindings
        self.fields = {field.path: field for field in schema.fields if field.path in bindings}

    def addresses(self, paths: Sequence[KeyPath]) -> list[Address]:
        return list(dict.fromkeys(at for path in paths for at in self.bindings[path].addresses))

    def encode(
        self, paths: Sequence[KeyPath], raw: Mapping[Address, Column], origin: Origin
    ) -> dict[KeyPath, Column]:
        return {path: self.cast(path, own) for path, own in self.admit(paths, raw, origin).items()}

    def encode_to_keep(
        self, paths: Sequence[KeyPath], raw: Mapping[Address, Column], origin: Origin
    ) -> dict[KeyPath, Column]:
        """Like `encode`, but sparse rows become dense only when they are taken."""
        return {at: self._deferred(at, own) for at, own in self.admit(paths, raw, origin).items()}

    def admit(
        self, paths: Sequence[KeyPath], raw: Mapping[Address, Column], origin: Origin
    ) -> dict[KeyPath, list[Column]]:
        """Each field's columns, checked and in shape. Any of their rows can then be cast."""
        faults, admitted = Faults(origin), {}
        for path in paths:
            field, (addresses, matrix, _) = self.fields[path], self.bindings[path]
            if matrix and not field.takes_columns(len(addresses)):
                cut = " To cut windows, call with_data on the feeder that windows() returned."
                raise DataError(
                    f"{describe(path)} has {len(addresses)} columns, but the encoding expects "
                    f"rows of shape {field.shape}.{cut if len(field.shape) == 2 else ''}"
                )
            admitted[path] = field.admit([(at, raw[at]) for at in addresses], matrix, faults)
            if field.ragged and admitted[path]:
                with faults.at(addresses[0]):
                    refuse_long_rows(field, admitted[path][0])
        for path in () if faults.found else of_role(admitted, "y"):
            if weights := admitted.get(weights_path(path, admitted)):
                with faults.at(("weight",)):
                    _check_lengths(weights[0], admitted[path][0], path)
        if faults.found:
            raise faults.error()
        return admitted

    def cast(self, path: KeyPath, columns: Sequence[Column], rows: Positions = ALL) -> Column:
        """Some rows of a field's admitted columns, encoded."""
        try:
            field = self.fields[path]
            return truncated(field, field.encode(columns, rows, self.bindings[path].matrix))
        except Refusal as refusal:  # The caller changed the data after it was admitted.
            raise Faults(origin_of(rows)).add(refusal, path).error() from None

    def _deferred(self, path: KeyPath, columns: list[Column]) -> Column:
        field = self.fields[path]
        if any(column.sparse for column in columns):
            shape = (len(columns[0]), *field.fixed_shape)
            rows = Deferred.of(partial(self._cast_values, path, columns), shape, field.numpy_dtype)
            if rows.size * rows.dtype.itemsize >= _SMALLEST_DEFERRED:
                return Column(rows)
        return self.cast(path, columns)

    def _cast_values(self, path: KeyPath, columns: list[Column], rows: Array) -> Any:
        return self.cast(path, columns, rows).values


def _check_lengths(weights: Column, labels: Column, path: KeyPath) -> None:
    """Weights that are given per position must be as long as their labels."""
    if weights.offsets is not None and labels.offsets is not None:
        wrong, problem = weights.lengths != labels.lengths, f"another length than {describe(path)}"
        refuse(Column(weights.lengths), wrong, problem, "Give one weight per row or label.")
