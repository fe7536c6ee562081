"""A pass over a table: load a segment ahead, and gather blocks from it on several threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import tee
from typing import Any, NamedTuple

from tffeed.encode.encoder import Rows, join
from tffeed.machine import cores
from tffeed.order.schedule import Cut, Schedule
from tffeed.order.segments import Items, Order, Segment, as_array, as_positions, select
from tffeed.order.views import View, is_ascending
from tffeed.run.feed import Make, Pass, T
from tffeed.run.sizing import BlockSizes
from tffeed.run.workers import Workers, ahead, results
from tffeed.structure import Array, Path
from tffeed.tables.base import Table
from tffeed.tables.chunked import ChunkedTable

Held = Callable[[int, int], Rows]  # Gives a stretch of a loaded segment.


class Load(NamedTuple):
    """A segment on its way into memory, with its place among the worker's rows of an epoch."""

    epoch: int
    start: int
    stop: int
    held: Future[Held]


@dataclass(frozen=True)
class TablePass:
    table: Table | ChunkedTable
    view: View
    order: Order
    schedule: Schedule
    paths: Sequence[Path]
    sizes: BlockSizes

    def run(self, epochs: Iterable[int], step: int, make: Make[T]) -> Pass[T]:
        """The blocks of these epochs, beginning at `step` of the first."""
        threads = 0 if self._is_tiny else min(cores(), self.sizes.depth + 1)
        loader, workers = Workers(min(threads, 1)), Workers(threads)
        try:
            jobs = self._submit(epochs, step, make, loader, workers)
            yield from results(ahead(jobs, self.sizes.depth))
        finally:
            loader.close()
            workers.close()

    @property
    def _is_tiny(self) -> bool:
        """Whether an epoch takes less time than starting a thread."""
        return isinstance(self.table, Table) and self.sizes.fit_first_block(self.schedule.steps)

    def _submit(
        self, epochs: Iterable[int], step: int, make: Make[T], loader: Workers, workers: Workers
    ) -> Iterator[Future[T]]:
        schedule, limits = self.schedule, self.sizes.limits()
        epochs, epochs_to_load = tee(epochs)
        loads = ahead(self._loads(epochs_to_load, schedule.rows_before(step), loader), 1)
        load = next(loads, None)
        for epoch in epochs:
            head: Future[Rows] | None = None
            while step < schedule.steps:
                cut = schedule.cut(epoch, step, next(limits))
                start, stop = schedule.rows_before(step), schedule.rows_before(step + cut.batches)
                parts: list[Callable[[], Rows]] = []
                while start < stop:
                    assert load is not None
                    if load.epoch != epoch or start >= load.stop:
                        load = next(loads)
                    end = min(stop, load.stop)
                    parts.append(partial(_stretch, load, start, end))
                    start = end
                if step == 0 and schedule.last_batch == "pad":
                    head = workers.submit(partial(_first_rows, parts, schedule.batch_size))
                elif cut.pad and head is None:
                    head = loader.submit(partial(self._head, epoch, loader))
                yield workers.submit(partial(_block, make, cut, parts, head))
                step += cut.batches
            step = 0

    def _loads(self, epochs: Iterable[int], skip: int, loader: Workers) -> Iterator[Load]:
        for epoch in epochs:
            stop = 0
            for segment in self.order.segments(epoch):
                begins, stop = stop, stop + segment.size
                if stop > (start := max(begins, skip)):
                    job = partial(self._hold, segment, start - begins, segment.size, loader)
                    yield Load(epoch, start, stop, loader.submit(job))
            skip = 0

    def _head(self, epoch: int, loader: Workers) -> Rows:
        """An epoch's first batch, for a resumed pass that has not seen it but pads with it."""
        parts, wanted = [], self.schedule.batch_size
        for segment in self.order.segments(epoch):
            count = min(wanted, segment.size)
            parts.append(self._hold(segment, 0, count, loader)(0, count))
            if not (wanted := wanted - count):
                break
        return join(parts)

    def _hold(self, segment: Segment, start: int, stop: int, loader: Workers) -> Held:
        members, picks = segment.draw().part(start, stop)
        table, view = self.table, self.view
        if isinstance(table, Table):
            return lambda a, b: gather(table, view, select(members, picks[a:b]), self.paths)
        rows = view.rows_spanned(members)
        buffer = table.read(rows, self.paths, loader.closed)
        if view.window or not is_ascending(view.first_rows(members)):
            locate: Any = rows.searchsorted
            return lambda a, b: gather(
                buffer, view, select(members, picks[a:b]), self.paths, locate
            )
        # The buffer holds the members in their own order, so picks are its row numbers.
        buffer.positions, everything = rows, View(range(len(rows)))
        return lambda a, b: gather(buffer, everything, picks[a:b], self.paths)


def gather(
    table: Table,
    view: View,
    items: Items,
    paths: Sequence[Path],
    locate: Callable[[Array], Array] | None = None,
) -> Rows:
    """Some items of a view. `locate` finds the view's rows in a table that holds only some."""
    rows = {role: view.rows(items, role) for role in {path[0] for path in paths}}
    columns = {}
    for path in paths:
        own = rows[path[0]] if locate is None else locate(as_array(rows[path[0]]))
        if isinstance(own, range) or own.ndim == 1:
            columns[path] = table.take(path, as_positions(own))
        else:
            column = table.take(path, own.ravel())
            columns[path] = column.reshaped(own.shape + column.values.shape[1:])
    first = view.first_rows(items)
    return Rows(columns, first.copy() if table.positions is None else table.positions[first])


def _stretch(load: Load, start: int, stop: int) -> Rows:
    return load.held.result()(start - load.start, stop - load.start)


def _first_rows(parts: list[Callable[[], Rows]], count: int) -> Rows:
    return join([part() for part in parts]).cycled(count)


def _block(
    make: Make[T], cut: Cut, parts: list[Callable[[], Rows]], head: Future[Rows] | None
) -> T:
    rows = [part() for part in parts]
    if cut.pad and head:
        rows.append(head.result().cycled(cut.pad))
    return make(cut, join(rows))
