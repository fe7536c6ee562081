"""A store over data as the user gave it, which plans an encoding and applies it."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tffeed.convert.kinds import is_a, is_in_memory
from tffeed.convert.leaves import Layout, check_aligned, layout_of, n_rows
from tffeed.convert.records import addressable, unwrapped
from tffeed.core.column import Column
from tffeed.core.keys import Address, KeyPath, flatten_roles, of_role
from tffeed.core.lazy import fresh_copy, lazy
from tffeed.core.options import DATA, ENCODES, Options
from tffeed.encode.codecs import Codec
from tffeed.encode.encoder import Encoder
from tffeed.encode.fields.binding import addresses_of, find_one, split_weights
from tffeed.encode.plan import plan
from tffeed.encode.reuse.amending import amended
from tffeed.encode.reuse.records import with_gaps
from tffeed.encode.schema import Schema
from tffeed.stores.base import Store
from tffeed.stores.unreadable import unreadable
from tffeed.stores.watch import Watch


def leaves_of(x: Any, y: Any, sample_weight: Any) -> dict[KeyPath, Any]:
    return unwrapped(flatten_roles(x, y) | split_weights(sample_weight)[0])


class RawStore(Store):
    complete = False  # Whether `sample` gives every row.
    _watch: Watch | None = None

    def __init__(
        self, options: Options, inherited: Schema | None, encoder: Encoder | None = None
    ) -> None:
        """With an `encoder`, it plans none of its own."""
        self.options, self._inherited = options, inherited
        if encoder:
            self.encoder = encoder
        self.leaves = leaves_of(options.x, options.y, options.sample_weight)
        self._open()
        self._begin()

    @classmethod
    def with_defaults(cls, given: Mapping[str, Any], learns: bool) -> Mapping[str, Any]:
        """The options given, and those that follow from the data."""
        return given

    @abstractmethod
    def _open(self) -> None:
        """Check the leaves, and set what all stores over this data share."""

    def _begin(self) -> None:
        """Set what follows from the encoding. Lazy properties start afresh by themselves."""

    def _open_by_position(self, is_own: Callable[[Any], bool] = is_in_memory) -> None:
        """For leaves that are the store's own, or lie in memory beside those."""
        self._watch = Watch(self.leaves)
        if self._inherited:
            self.leaves = with_gaps(self.leaves, self._inherited, self.options.read is not None)
        self.leaves = addressable(self.leaves)
        for path, leaf in self.leaves.items():
            if not (
                is_own(leaf)
                or is_in_memory(leaf)
                or isinstance(leaf, int | float | str | bytes | None)
            ):
                raise unreadable(path, leaf)
            if not is_own(leaf) or is_in_memory(leaf):
                n_rows(path, leaf)

    @property
    def layout(self) -> Layout:
        return layout_of(self.leaves)

    @abstractmethod
    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]:
        """Rows that show each column's type and shape. `tally` may be asked about `labels`."""

    def tally(self, address: Address) -> Mapping[Any, int] | None:
        """How often each value of a label occurs, or None if that cannot be found out."""
        return None

    def whole_column(self, address: Address) -> Column:
        return self.sample([address])[address]

    def check_unchanged(self, learnt_from: Sequence[KeyPath] = ()) -> None:
        if self._watch and self.is_planned:
            self._watch.check(self._watched)
            self._watch.check(self.encoder.addresses(learnt_from), learnt_from=True)

    @lazy
    def _watched(self) -> list[Address]:
        assert self._watch is not None
        inputs = of_role(self.fields, "x")
        others = [path for path in self.fields if path[0] != "x"]
        return self._watch.choose(*map(self.encoder.addresses, (inputs, others)))

    def must_reopen(self, options: Options, changes: Collection[str]) -> bool:
        """Whether what `_open` set does not hold under these options."""
        weights = (split_weights(each.sample_weight)[0] for each in (self.options, options))
        return "sample_weight" in changes and any(weights)

    @lazy
    def encoder(self) -> Encoder:
        return plan(self, self.options, self._inherited)

    @property
    def inherits(self) -> bool:  # type: ignore[override]
        return self._inherited is not None

    @property
    def is_planned(self) -> bool:  # type: ignore[override]
        return "encoder" in vars(self)

    @property
    def schema(self) -> Schema:
        return self.encoder.schema

    @property
    def fields(self) -> Mapping[KeyPath, Codec]:
        return self.encoder.fields

    def row_bytes(self, path: KeyPath) -> int:
        field = self.fields[path]
        if field.row_bytes:
            return field.row_bytes
        if field.ragged or field.dtype == "object":
            [column] = self.sample(self.encoder.addresses([path])).values()
            return column.row_bytes
        return field.numpy_dtype.itemsize * math.prod(field.fixed_shape)

    def under(self, options: Options, changes: Mapping[str, Any]) -> "RawStore":
        schema = self.inherited_under(options, changes)
        if self.must_reopen(options, changes):
            return type(self)(options, schema)
        if not options.names(ENCODES | DATA, changes):
            return self
        return self.begun_anew(options, schema)

    def inherited_under(self, options: Options, changes: Mapping[str, Any]) -> Schema | None:
        schema = self._inherited
        if "encoding" in changes:
            schema = None if options.encoding is None else Schema.from_json(options.encoding)
        return schema and amended(schema, changes)

    def begun_anew(
        self, options: Options, inherited: Schema | None, encoder: Encoder | None = None
    ) -> "RawStore":
        """Like the constructor, but over the data as it has been opened."""
        other = fresh_copy(self)
        other.options, other._inherited = options, inherited
        if encoder:
            other.encoder = encoder
        other._begin()
        return other

    def address_of(self, name: Any, option: str) -> Address:
        return find_one(addresses_of(self.layout, "x"), name, option)

    def column(self, name: Any, option: str) -> Column:
        address = self.address_of(name, option)
        self.check_unchanged()
        if self._watch:
            self._watch.check([address], learnt_from=True)
        return self.whole_column(address)

    def check_beside(self, values: Any, name: str, rows: Any) -> None:
        """A series must have the index of those rows."""
        for path, leaf in self.leaves.items() if is_a(values, "pandas", "Series") else ():
            if is_a(leaf, "pandas", "DataFrame", "Series"):
                check_aligned({path: leaf.index[rows].to_frame(), (name,): values})
