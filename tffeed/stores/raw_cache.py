"""A cache that was made before `prepare` had learnt, under what it has learnt since."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tffeed.core.column import Column, Positions
from tffeed.core.keys import Array, KeyPath
from tffeed.core.options import Options
from tffeed.encode.codecs import Codec
from tffeed.encode.codecs.prepared import Prepared
from tffeed.encode.columns.faults import Faults
from tffeed.encode.schema import Schema
from tffeed.stores.base import Store
from tffeed.stores.encoded import EncodedStore


class PreparingStore(EncodedStore):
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
