"""A store whose rows come from the user's code. It stands in front of the store of what was given.

That one encodes the fields that no function touches, and carries the functions' arguments as they
are. The other fields are planned here from a few rows, and a pass has them read.
"""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tffeed.convert.cells import from_cells
from tffeed.convert.leaves import Layout, Verbatim
from tffeed.core.column import Column, Positions
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, of_role
from tffeed.core.lazy import lazy
from tffeed.core.options import DATA, ENCODES, Options, StreamOptions
from tffeed.encode.encoder import Encoder
from tffeed.encode.fields.binding import Binding, addresses_of, find
from tffeed.encode.plan import plan
from tffeed.encode.schema import Schema
from tffeed.reading.crew import Crew
from tffeed.reading.jobs import Pace
from tffeed.reading.program import Program, Task
from tffeed.reading.wiring import Wiring
from tffeed.stores.base import Access, Fixed, Store
from tffeed.stores.raw import RawStore
from tffeed.stores.read.datasets import without_datasets
from tffeed.stores.read.failures import MOST_IN_A_ROW, error_of
from tffeed.stores.read.given import NOTHING, PROBED_ROWS, AsGiven, carried, first_cells
from tffeed.stores.read.reading import Reading

if TYPE_CHECKING:
    from tffeed.stores.stream.place import Pacing, Place

Opener = Callable[[Options, Schema | None, Encoder], RawStore]


class ReadStore(RawStore):
    errors: dict[int, str]
    _datasets: dict[KeyPath, Any]

    def __init__(self, options: Options, inherited: Schema | None, open_source: Opener) -> None:
        self.options, self._inherited, self.errors = options, inherited, {}
        self._crew, self._pace = Crew(options.workers), Pace()
        self._open_source = open_source
        self._kinds_taken: set[str] = set()
        self._open()

    def _open(self) -> None:
        options, self._datasets = self.options, {}
        if not isinstance(options, StreamOptions):
            options, self._datasets = without_datasets(options, self._inherited)
        self._source = self._open_source(options, self._inherited, NOTHING)
        self.access = self._source.access

    @classmethod
    def around(cls, store: RawStore, options: Options, changes: Mapping[str, Any]) -> "ReadStore":
        """Another over the same data. That is opened anew, unless rows would be lost."""
        source = store._source if isinstance(store, ReadStore) else store
        stays = source.access == Access.ONCE and not source.must_reopen(options, changes)
        opener = source.begun_anew if stays else type(source)
        return cls(options, store.inherited_under(options, changes), opener)

    def under(self, options: Options, changes: Mapping[str, Any]) -> RawStore:
        replans = "read" in changes or options.names(ENCODES | DATA, changes)
        if replans or self._source.must_reopen(options, changes):
            return self.around(self, options, changes)
        other = copy.copy(self)
        other.options = options
        if "workers" in changes:
            other._crew = Crew(options.workers)
        return other

    # Planning.

    @lazy
    def _wiring(self) -> Wiring:
        layout, options = self._source.layout, self._source.options
        return Wiring(layout, self._datasets, options, self._inherited, self._probe)

    def _probe(self, program: Program, takes: Sequence[Address]) -> dict[Address, list[Any]]:
        """The results of the first rows. One that fails here is reported when it is served."""
        first_error = None
        with closing(self._crew.queue(program, self._pace)) as queue:
            start = 0
            for stop in (PROBED_ROWS, MOST_IN_A_ROW):
                cells = first_cells(self._source, list(map(Verbatim, takes)), stop)
                self._kinds_taken |= {from_cells(list(own)).kind for own in cells.values()}
                rows = np.arange(len(cells[takes[0]]))
                for at in range(start, len(rows), PROBED_ROWS):
                    task = Task(cells, rows, rows)[at : at + PROBED_ROWS]
                    outcome = queue.result(queue.submit(task))
                    if good := [row for row in range(len(task)) if row not in outcome.failures]:
                        results = outcome.columns.items()
                        return {at: [own.others[row] for row in good] for at, own in results}
                    first_error = first_error or error_of(task, 0, outcome.failures[0], "")
                if self.options.on_error == "raise":
                    break
                start = len(rows)
        raise first_error or AssertionError("A store has rows.")

    @property
    def layout(self) -> Layout:
        return self._wiring.layout

    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]:
        given = [at for at in addresses if not self._wiring.is_read(at)]
        own = self._source.sample(given, [at for at in labels if at in given]) if given else {}
        # Later rows may be of any length, so none is shown as fixed.
        return {
            at: own[at] if at in own else from_cells(self._wiring.sample(at)).ragged()
            for at in addresses
        }

    def tally(self, address: Address) -> Mapping[Any, int] | None:
        return None if self._wiring.is_read(address) else self._source.tally(address)

    @lazy
    def encoder(self) -> Encoder:
        own = plan(self, self._wiring.options, self._inherited)
        if self._inherited:
            return own
        schema, picks = own.schema, self._wiring.picks
        if any(address[1:] for address in picks.values()):
            schema = replace(schema, picks=tuple(picks.items()))
        if self.options.read is not None:  # Unread rows could pass for these, and so must not.
            results = list(filter(self._wiring.is_read, own.addresses(list(own.fields))))
            alike = {at for at, c in self.sample(results).items() if c.kind in self._kinds_taken}
            roles = {str(path[0]) for path in own.fields if alike & set(own.addresses([path]))}
            schema = replace(schema, read=tuple(sorted(roles)))
        return Encoder(schema, own.bindings)

    @lazy
    def _late(self) -> list[KeyPath]:
        """The fields that are encoded after reading. Weights are checked against their labels."""
        is_read, addresses = self._wiring.is_read, self.encoder.addresses
        late = [path for path in self.fields if any(map(is_read, addresses([path])))]
        weights = of_role(self.fields, "weight") if of_role(late, "y") else []
        return late + [path for path in weights if path not in late and self.fields[path].ragged]

    @lazy
    def _given(self) -> RawStore:
        """The source, encoding the fields that are not late and carrying what the others need."""
        early = [path for path in self.fields if path not in self._late]
        needs = self._wiring.needs(self.encoder.addresses(self._late))
        typed = self.encoder.addresses(early) + needs.beside
        takes = [at if at in typed else Verbatim(at) for at in needs.given]
        sample = first_cells(self._source, takes, PROBED_ROWS) if takes else {}
        fields = [self.fields[path] for path in early]
        fields += [AsGiven.of(at, sample[at]) for at in takes]
        bindings = {path: self.encoder.bindings[path] for path in early}
        bindings |= {carried(at): Binding((at,)) for at in takes}
        encoder = Encoder(replace(self.schema, fields=tuple(fields)), bindings)
        return self._source.begun_anew(self._source.options, self._inherited, encoder)

    # Reading.

    def reading(self, paths: Sequence[KeyPath]) -> Reading | None:
        if not (late := [path for path in paths if path in self._late]):
            return None
        needs = self._wiring.needs(self.encoder.addresses(late))
        return Reading(
            self._given, self.encoder, paths, late, needs, self._crew, self._pace, self.errors
        )

    def row_bytes(self, path: KeyPath) -> int:
        return super().row_bytes(path) if path in self._late else self._given.row_bytes(path)

    def column(self, name: Any, option: str) -> Column:
        columns = addresses_of(self._source.layout, "x").keys() - self._datasets.keys()
        if self._datasets and not find(columns, name):
            raise DataError(
                f"{option} names {name!r}, which cannot be known without reading every item of the "
                "data set. Pass the values, or use feeder.cache()."
            )
        return self._source.column(name, option)

    def lengths(self, path: KeyPath) -> Array:
        if path in self._late:
            raise ValueError(
                "bucket needs the length of every row, which only reading shows. Use "
                "feeder.cache().with_options(bucket=True)."
            )
        return self._given.lengths(path)

    def counts(self, path: KeyPath) -> Counter[Any] | None:
        return None if path in self._late else self._given.counts(path)

    def check_unchanged(self, learnt_from: Sequence[KeyPath] = ()) -> None:
        if self.is_planned:  # What is in memory is then checked at once.
            self._given.check_unchanged([path for path in learnt_from if path not in self._late])

    # The rest is as the given data has it.

    def address_of(self, name: Any, option: str) -> Address:
        return self._source.address_of(name, option)

    def check_beside(self, values: Any, name: str, rows: Any) -> None:
        self._given.check_beside(values, name, rows)

    def all_or_nothing(self) -> AbstractContextManager[None]:
        return self._source.all_or_nothing()

    @property
    def n_rows(self) -> int | None:
        return (self._given if self.access == Access.BY_CHUNK else self._source).n_rows

    @property
    def n_batches(self) -> int | None:
        return self._source.n_batches

    @property
    def rows_left(self) -> int | None:
        return self._given.rows_left

    @property
    def item_rows(self) -> int:
        return self._source.item_rows

    @property
    def edges(self) -> Array:
        return self._given.edges

    @property
    def parallelism(self) -> int:
        return self._given.parallelism

    def open(self, pacing: "Pacing") -> "Place":
        return self._given.open(pacing)

    def load(
        self,
        paths: Sequence[KeyPath],
        rows: Array,
        stopped: Callable[[], bool],
        fixed: Fixed = "none",
    ) -> Store:
        return self._given.load(paths, rows, stopped, fixed)

    def take(self, paths: Sequence[KeyPath], rows: Positions) -> dict[KeyPath, Column]:
        return self._given.take(paths, rows)
