"""Rows that are encoded already: a cache's files, or a buffer of chunks."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tffeed.core.column import Column, Positions, owned
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, KeyPath
from tffeed.core.options import BAKED, Options
from tffeed.core.rows import Rows
from tffeed.encode.codecs import Codec
from tffeed.encode.codecs.prepared import Prepared
from tffeed.encode.columns.faults import Faults
from tffeed.encode.reuse.amending import amended
from tffeed.encode.schema import Schema
from tffeed.stores.base import Access, Store


class EncodedStore(Store):
    access = Access.ANY_ROW

    def __init__(self, schema: Schema, rows: Rows) -> None:
        self._schema, (self._columns, self.positions) = schema, rows
        self._origin: Store | None = None

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def fields(self) -> Mapping[KeyPath, Codec]:
        return {field.path: field for field in self.schema.fields if field.path in self._columns}

    @property
    def n_rows(self) -> int:
        return len(next(iter(self._columns.values())))

    def row_bytes(self, path: KeyPath) -> int:
        return self._columns[path].row_bytes

    def under(self, options: Options, changes: Mapping[str, Any]) -> Store:
        for name in options.names(BAKED, changes):
            if changes[name] is not None:
                raise ValueError(f"{name} cannot be set on a cache. Set it before calling cache().")
        other = copy.copy(self)
        other._schema, other.inherits = amended(self.schema, changes), True
        other._origin = self._origin or self  # A temporary cache's files go with that one.
        return other

    def with_schema(self, schema: Schema, options: Options) -> Store:
        if not any(field.must_learn for field in self.schema.fields):
            raise ValueError(
                "This cache holds prepared values, so it cannot learn again. Call cache() before "
                "learning, which keeps the raw columns."
            )
        return PreparingStore(self, schema)

    def column(self, name: Any, option: str) -> Column:
        for path, field in self.fields.items():
            if (column := field.as_given(str(name), self._columns[path])) is not None:
                return column
        raise DataError(
            f"{option} names {name!r}, which the cache does not hold unchanged. Pass the values."
        )

    def take(self, paths: Sequence[KeyPath], rows: Positions) -> dict[KeyPath, Column]:
        return {at: owned(self._columns[at].take(rows), self._columns[at]) for at in paths}

    def lengths(self, path: KeyPath) -> Array:
        return self._columns[path].lengths


class PreparingStore(EncodedStore):
    """A cache that was made before `prepare` had learnt, under what it has learnt since."""

    def __init__(self, raw: EncodedStore, schema: Schema) -> None:
        vars(self).update(vars(raw))
        self._raw, self._schema, self.inherits = raw, schema, True

    @property
    def fields(self) -> Mapping[KeyPath, Codec]:
        return {own.path: own for own in self.schema.fields if _stored(own)[0] in self._columns}

    def with_schema(self, schema: Schema, options: Options) -> Store:
        if any(field.must_learn for field in schema.fields):
            return self._raw.under(options, {"one_hot": schema.one_hot})
        return PreparingStore(self._raw, schema)

    def row_bytes(self, path: KeyPath) -> int:
        return sum(map(self._raw.row_bytes, _stored(self.fields[path])))

    def column(self, name: Any, option: str) -> Column:
        return self._raw.column(name, option)

    def take(self, paths: Sequence[KeyPath], rows: Positions) -> dict[KeyPath, Column]:
        fields = self.fields
        return {path: self._take(fields[path], rows) for path in paths}

    def lengths(self, path: KeyPath) -> Array:
        return self._raw.lengths(_stored(self.fields[path])[0])

    def _take(self, field: Codec, rows: Positions) -> Column:
        columns = list(self._raw.take(_stored(field), rows).values())
        if not isinstance(field, Prepared):
            return columns[0]
        return field.of_cached(columns, Faults(np.asarray(self.positions)[rows]))


def _stored(field: Codec) -> Sequence[KeyPath]:
    return field.sources or [field.path]
