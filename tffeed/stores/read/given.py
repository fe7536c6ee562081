"""Carry columns through a store as Python values, so that buffers hold paths and not files."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column, Positions
from tffeed.core.keys import Address, Array, KeyPath
from tffeed.encode.codecs.base import Codec, Raw
from tffeed.encode.columns.faults import Faults
from tffeed.encode.encoder import Encoder
from tffeed.encode.fields.binding import Binding
from tffeed.encode.fields.leaf import Leaf
from tffeed.encode.schema import Schema
from tffeed.reading.structures import OBJECT_BYTES, size_of
from tffeed.stores.base import Access, Store
from tffeed.stores.raw import RawStore
from tffeed.stores.stream.place import Pacing

PROBED_ROWS = 4

NOTHING = Encoder(Schema((), False), {})  # For a store that is only looked at.


def carried(address: Address) -> KeyPath:
    """The path of the field that holds a column as it was given."""
    return ("given", *address)


@dataclass(frozen=True)
class AsGiven(Codec):
    role = "given"

    size: int = OBJECT_BYTES

    @property
    def row_bytes(self) -> int:
        return self.size

    @classmethod
    def of(cls, address: Address, sample: Array) -> Self:
        size = sum(map(size_of, sample)) // len(sample)
        return cls(carried(address), "mixed", "object", (), size=size)

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        raise NotImplementedError  # It is never part of a schema that is learnt or stored.

    def admit(self, raw: Raw, matrix: bool, faults: Faults) -> list[Column]:
        return [raw[0][1]]

    def encode(self, admitted: Sequence[Column], rows: Positions, matrix: bool) -> Column:
        return Column(_cells_of(admitted[0].take(rows)))


def first_cells(store: RawStore, addresses: Sequence[Address], most: int) -> dict[Address, Array]:
    """Up to that many of the first rows, using none up."""
    seen = store.sample(addresses)
    if store.access == Access.ONCE or (store.access == Access.AGAIN and most <= PROBED_ROWS):
        return {at: _cells_of(own.take(slice(0, most))) for at, own in seen.items()}
    fields = tuple(AsGiven(carried(at), "mixed", "object", ()) for at in addresses)
    bindings = {carried(at): Binding((at,)) for at in addresses}
    store = store.begun_anew(store.options, None, Encoder(Schema(fields, False), bindings))
    columns = _first_columns(store, list(bindings), most)
    return {at: columns[carried(at)].values for at in addresses}


def _first_columns(store: Store, paths: Sequence[KeyPath], most: int) -> dict[KeyPath, Column]:
    if store.access < Access.BY_CHUNK:
        with closing(store.open(Pacing(1, OBJECT_BYTES, look=True))) as place:
            return place.first(most).columns
    rows = np.arange(min(most, store.n_rows or 0))
    if store.access == Access.BY_CHUNK:
        store = store.load(paths, rows, lambda: False)
    return store.take(paths, rows)


def _cells_of(column: Column) -> Array:
    """One object for each row. Numbers and text are Python's own, and a gap is None."""
    values = column.values.toarray() if column.sparse else column.values
    if column.words is not None:
        words = column.words.take(pa.array(values.ravel())).to_numpy(zero_copy_only=False)
        values = words.reshape(values.shape)
    elif column.kind in ("time", "duration") and values.ndim == 1:
        import pandas as pd

        values = pd.Index(values).to_numpy(object)
    if column.missing is not None and column.missing.any():
        values = np.where(column.missing, None, values.astype(object))
    if column.offsets is not None:
        rows = np.split(values, column.offsets[1:-1])
    elif values.ndim > 1:
        rows = list(values)
    else:
        return np.asarray(values.astype(object))
    return np.fromiter(rows, object, len(column))
