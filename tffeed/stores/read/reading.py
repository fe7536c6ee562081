"""How some fields are made from the rows of the store of what was given."""

from collections.abc import Sequence
from dataclasses import dataclass

from tffeed.convert.cells import from_cells
from tffeed.core.keys import Array, KeyPath
from tffeed.core.rows import Rows
from tffeed.encode.encoder import Encoder
from tffeed.reading.crew import Crew
from tffeed.reading.jobs import Pace, Queue
from tffeed.reading.outcome import Outcome
from tffeed.reading.program import Task
from tffeed.reading.wiring import Needs
from tffeed.stores.base import Store
from tffeed.stores.read.given import carried


@dataclass(frozen=True, eq=False)
class Reading:
    given: Store
    encoder: Encoder
    paths: Sequence[KeyPath]
    late: Sequence[KeyPath]  # Those of them that are encoded after reading.
    needs: Needs
    crew: Crew
    pace: Pace
    errors: dict[int, str]

    @property
    def fetched(self) -> list[KeyPath]:
        """The fields to fetch from `given`."""
        early = [path for path in self.paths if path not in self.late]
        return early + list(map(carried, self.needs.given))

    @property
    def extras(self) -> list[str]:
        """Which of "rng" and "training" any function takes."""
        return sorted({name for step in self.needs.program.steps for name in step.extras})

    def queue(self) -> Queue:
        return self.crew.queue(self.needs.program, self.pace)

    def task(self, rows: Rows, places: Array, key: int, training: bool) -> Task:
        cells = {address: rows.columns[carried(address)].values for address in self.needs.takes}
        return Task(cells, rows.positions, places, key, training)

    def encoded(self, rows: Rows, outcome: Outcome, good: Array | None) -> Rows:
        """The rows that were read: those in `good`, or all."""
        rows, needs = rows if good is None else rows.take(good), self.needs
        raw = {at: outcome.columns[source].column(good) for at, source in needs.results.items()}
        raw |= {at: from_cells(list(rows.columns[carried(at)].values)) for at in needs.beside}
        columns = rows.columns | self.encoder.encode(self.late, raw, rows.positions)
        return Rows({path: columns[path] for path in self.paths}, rows.positions)
