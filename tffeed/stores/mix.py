"""The rows of several feeders, one after another. A pass gets them from each member's own store."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tffeed.core.column import Column, offsets_of
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, KeyPath
from tffeed.core.options import BAKED, DATA, ENCODES, Options
from tffeed.encode.codecs import Codec
from tffeed.encode.reuse.common import common_fields
from tffeed.encode.schema import Schema
from tffeed.order.random import digest
from tffeed.stores.base import Access, Store

if TYPE_CHECKING:
    from tffeed.run.recipe import Recipe

_REFUSALS = {
    Access.BY_CHUNK: "Do that to each feeder before mixing, or use cache().",
    Access.ANY_ROW: "Mix their cache()s.",
}


class MixStore(Store):
    def __init__(self, members: Sequence["Recipe"]) -> None:
        self.members = self._given = members
        self._edges = offsets_of([member.n_items for member in members])
        any_row = all(member.store.access == Access.ANY_ROW for member in members)
        self.access = Access.ANY_ROW if any_row else Access.AGAIN
        self._fields = common_fields([member.fields for member in members])
        if any(own.window or own.spacing == "overlapping" for own in members):
            self.spacing = "overlapping"
            self._fields = {path: own.without_columns() for path, own in self._fields.items()}
        first = members[0].schema
        unfed = {field.path: field for field in first.fields}  # New data keeps its labels' classes.
        self._schema = replace(first, fields=tuple((unfed | self._fields).values()))

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def fields(self) -> Mapping[KeyPath, Codec]:
        return {own.path: own for own in self._schema.fields if own.path in self._fields}

    @property
    def n_rows(self) -> int:
        return int(self._edges[-1])

    @property
    def edges(self) -> Array:
        """Where each member's rows begin."""
        return self._edges

    @property
    def errors(self) -> dict[int, str]:  # type: ignore[override]
        errors = {}
        for member, edge in zip(self.members, self._edges.tolist(), strict=False):
            if own := member.errors:
                positions = member.positions
                for item in np.flatnonzero(np.isin(positions, list(own))).tolist():
                    errors[edge + item] = own[positions[item]]
        return errors

    def row_bytes(self, path: KeyPath) -> int:
        having = (own for own in self.members if path in own.fields)
        return max(own.item_bytes([path]) - own.item_bytes([]) for own in having)

    def under(self, options: Options, changes: Mapping[str, Any]) -> Store:
        for name in {*options.names(ENCODES | DATA | BAKED), "workers", "on_error"} - {"one_hot"}:
            if changes.get(name) is not None:
                raise ValueError(f"{name} cannot be set on a mix. Set it on each of its feeders.")
        other = copy.copy(self)
        other.members = [_ordered(own, at, options) for at, own in enumerate(self._given)]
        if "one_hot" in changes:
            other._schema = replace(self._schema, one_hot=options.one_hot)
        if self.access < Access.ANY_ROW and options.batch_size is None:
            raise ValueError("A mix of streams or chunks needs a batch_size, not None.")
        return other

    def with_schema(self, schema: Schema, options: Options) -> Store:
        raise ValueError(
            "A mix cannot learn. Split and learn before mixing, or pass relearn=False to split it."
        )

    @property
    def shards_are_stretches(self) -> bool:
        return self.access < Access.ANY_ROW

    def require(self, access: Access, name: str) -> None:
        if self.access < access:
            raise ValueError(
                f"{name} picks rows from anywhere, but some feeders of this mix are read in "
                f"sequence or in chunks. {_REFUSALS[access]}"
            )

    def check_unchanged(self, learnt_from: Sequence[KeyPath] = ()) -> None:
        for member in self.members:
            member.store.check_unchanged([path for path in learnt_from if path in member.fields])

    def column(self, name: Any, option: str) -> Column:
        raise DataError(
            f"{option} names {name!r}, but the feeders of a mix each have columns of their own. "
            "Pass the values, or split each feeder and mix the parts."
        )

    def longest(self, path: KeyPath) -> int | None:
        each = [member.store.longest(path) for member in self.members]
        return None if None in each else max(own or 0 for own in each)

    def lengths(self, path: KeyPath) -> Array:
        return np.concatenate(
            [own.store.lengths(path)[own.view.first_rows()] for own in self.members]
        )


def _ordered(member: "Recipe", number: int, options: Options) -> "Recipe":
    """A member under the mix's order. In batches of one row, a pass can ask for any stretch."""
    order = {name: options.given[name] for name in options.given.keys() & {"shuffle_buffer"}}
    order |= {"batch_size": 1, "last_batch": "keep", "bucket": False, "shuffle": options.shuffle}
    order["random_state"] = digest("member", options.seed, number)
    own = member.options.changed(order, ())
    return replace(member, store=member.store.under(own, order), options=own)
