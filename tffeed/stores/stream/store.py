"""Iterators, and the functions and iterables that give them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tffeed.convert.leaves import Layout
from tffeed.core.column import Column
from tffeed.core.keys import Address, flatten_roles
from tffeed.core.options import Options, StreamOptions
from tffeed.core.rows import Rows
from tffeed.stores.base import Access
from tffeed.stores.raw import RawStore
from tffeed.stores.stream.loaders import gives_batches, may_give_batches
from tffeed.stores.stream.once import OneShotPlace, Remainder
from tffeed.stores.stream.place import Pacing, Place
from tffeed.stores.stream.stream import Stream
from tffeed.stores.stream.tap import Tap


class StreamStore(RawStore):
    options: StreamOptions

    @classmethod
    def with_defaults(cls, given: Mapping[str, Any], learns: bool) -> Mapping[str, Any]:
        """A source that is known to give batches keeps them, unless a batch_size is given."""
        leaves = flatten_roles(given.get("x"), given.get("y")).values()
        if leaves and all(map(gives_batches, leaves)):
            return {"batch_size": None, "chunked": given.get("batch_size") is not None, **given}
        says = "chunked" in given or "pad_value" in given or given.get("batch_size", 1) is None
        if learns and not says and leaves and all(map(may_give_batches, leaves)):
            raise TypeError(
                "This dataset's elements look like batches. Pass batch_size=None to keep them, "
                "chunked=True to cut them anew, or chunked=False if each is one row."
            )
        return given

    def _open(self) -> None:
        stream = Stream(self.leaves, self.options.many_rows_per_item)
        self._tap, self._rest = Tap(stream, self.options.batch_size or 1), Remainder()
        self.access = Access.ONCE if stream.one_shot else Access.AGAIN

    def must_reopen(self, options: Options, changes: Collection[str]) -> bool:
        assert isinstance(options, StreamOptions)
        other_items = options.many_rows_per_item != self._tap.stream.chunked
        if not (other_items or super().must_reopen(options, changes)):
            return False
        if self.access == Access.ONCE and self.is_planned:
            raise ValueError(
                "This one-shot stream has been read from, so what its items are cannot change. "
                "Set sample_weight, chunked and batch_size=None when it is made."
            )
        return True

    @property
    def layout(self) -> Layout:
        return self._tap.layout

    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]:
        # Later rows may be of any length, so none is shown as fixed.
        return {at: column.ragged() for at, column in self._tap.first_columns(addresses).items()}

    @property
    def n_rows(self) -> int | None:
        return self.options.n_samples

    @property
    def rows_left(self) -> int | None:
        return self.n_rows and self.n_rows - self._rest.handed_over

    @property
    def n_batches(self) -> int | None:
        return self._tap.stream.n_batches

    @property
    def item_rows(self) -> int:
        return self._tap.first_size

    def open(self, pacing: Pacing) -> Place:
        if self.access == Access.ONCE:
            return OneShotPlace(self._rest, self._tap, self.encoder, self.n_rows, pacing)
        return Place(self._tap, self.encoder, self.n_rows, pacing)

    def coming(self, most: int) -> Rows | None:
        return self._rest.coming(most)

    def all_or_nothing(self) -> AbstractContextManager[None]:
        return self._rest.all_or_nothing()
