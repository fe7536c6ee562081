"""How some fields are made from the rows of the store of what was given."""

from collections.abc import Callable, Sequence

from tffeed.convert.cells import from_cells
from tffeed.core.keys import Array, KeyPath
from tffeed.core.rows import Rows
from tffeed.encode.encoder import Encoder
from tffeed.reading.crew import Queue
from tffeed.reading.program import Outcome, Program, Task
from tffeed.reading.wiring import Wiring, is_result
from tffeed.stores.base import Store
from tffeed.stores.read.given import carried


class Reading:
    """
    Attributes:
        given: The store to fetch from, and `fetched` the fields to fetch.
        beside: Given columns that no function takes, but that are encoded with its results.
    """

    def __init__(
        self,
        given: Store,
        wiring: Wiring,
        encoder: Encoder,
        paths: Sequence[KeyPath],
        late: Sequence[KeyPath],
        queue: Callable[[Program], Queue],
        errors: dict[int, str],
    ) -> None:
        self.given, self._encoder, self._paths, self._late = given, encoder, paths, late
        sources = {address: wiring.sources[address] for address in encoder.addresses(late)}
        self._results = {at: source for at, source in sources.items() if is_result(source)}
        self._program, self._takes = wiring.program(list(self._results.values()))
        self._queue, self.errors = queue, errors
        self.beside = [address for address in sources if address not in self._results]
        self.carries = list(dict.fromkeys(self._takes + self.beside))
        self.fetched = [path for path in paths if path not in late] + list(
            map(carried, self.carries)
        )
        self.extras = sorted({name for step in self._program.steps for name in step.extras})

    def queue(self) -> Queue:
        return self._queue(self._program)

    def task(self, rows: Rows, places: Array, key: int, training: bool) -> Task:
        cells = {address: rows.columns[carried(address)].values for address in self._takes}
        return Task(cells, rows.positions, places, key, training)

    def encoded(self, rows: Rows, outcome: Outcome, good: Array | None) -> Rows:
        """The rows that were read: those in `good`, or all."""
        rows = rows if good is None else rows.take(good)
        raw = {at: outcome.columns[source].column(good) for at, source in self._results.items()}
        raw |= {at: from_cells(list(rows.columns[carried(at)].values)) for at in self.beside}
        columns = rows.columns | self._encoder.encode(self._late, raw, rows.positions)
        return Rows({path: columns[path] for path in self._paths}, rows.positions)
