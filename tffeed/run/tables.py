"""Supply a pass from rows that are picked by position, loading one segment ahead."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from itertools import tee
from typing import NamedTuple

import numpy as np

from tffeed.core.column import Column
from tffeed.core.gather import Runs
from tffeed.core.keys import Array, KeyPath
from tffeed.core.machine import cores
from tffeed.core.rows import Rows, join
from tffeed.order.mix.shares import WeightedOrder
from tffeed.order.samplers.base import plain
from tffeed.order.segments import (
    ExactOrder,
    Items,
    MixedOrder,
    Order,
    Segment,
    SequentialOrder,
    as_array,
    as_positions,
    select,
)
from tffeed.order.views import Steps, View, is_ascending
from tffeed.run.blocks import Part, Span
from tffeed.run.request import Request
from tffeed.run.sorted_chunks import refuse_sorted_chunks
from tffeed.run.windowing import Source
from tffeed.run.workers import Workers, ahead
from tffeed.stores.base import Access, Fixed, Store

_CHUNKS_PER_READER = 4  # In a segment that is not mixed: enough to keep all readers busy.
_PAST: Steps = "past"


Sources = Mapping[KeyPath, Source]


class Held(NamedTuple):
    """A segment in memory: the items `members[picks]` of a view of a store."""

    store: Store
    view: View
    members: Items
    picks: Items
    loaded: Array | None = None  # The view's rows that the store has, if it has only some.


class Load(NamedTuple):
    """A segment on its way into memory, with its place among the worker's rows of an epoch."""

    epoch: int
    start: int
    stop: int
    held: Future[Held]


class TableSupply:
    def __init__(self, request: Request) -> None:
        assert request.schedule is not None
        self._request, self._schedule, sizes = request, request.schedule, request.sizes
        self._store, self._view = request.recipe.store, request.recipe.view
        self._sources = {path: request.recipe.sources[path] for path in request.paths}
        self._any_row = self._store.access == Access.ANY_ROW
        self._order = self._choose_order()
        # An epoch this small takes less time than starting a thread.
        tiny = self._any_row and sizes.fit_first_block(self._schedule.steps)
        self.threads = 0 if tiny else min(cores(), sizes.depth + 1)
        by_place = request.policy == "roll_over" or request.sharded or not self._view.whole
        self._fixed: Fixed = "all" if self._view.window else "cut" if by_place else "none"
        self._loader = Workers(min(self.threads, 1))

    def close(self) -> None:
        self._loader.close()

    def parts(self, spans: Iterable[Span]) -> Generator[Part, None, None]:
        schedule, limits = self._schedule, self._request.sizes.limits()
        spans, spans_to_load = tee(spans)
        loads = ahead(self._loads(spans_to_load), 1)
        load = next(loads, None)
        for epoch, step, last in spans:
            while step < (last := last or schedule.steps):
                cut = schedule.cut(epoch, step, min(next(limits), last - step))
                start, stop = schedule.rows_before(step), schedule.rows_before(step + cut.batches)
                stretches = []
                while start < stop:
                    assert load is not None
                    if load.epoch != epoch or start >= load.stop:
                        load = next(loads)
                    end = min(stop, load.stop)
                    stretches.append((load.held, slice(start - load.start, end - load.start)))
                    start = end
                yield Part(cut, partial(_fetch, stretches, self._sources))
                step += cut.batches

    def _choose_order(self) -> Order:
        request, schedule, recipe = self._request, self._schedule, self._request.recipe
        if self._any_row:
            return exact_order(request)
        (edges, by_chunk), buffer = recipe.by_chunk, recipe.buffer_items
        if request.seed is not None:
            refuse_sorted_chunks(recipe)
            return MixedOrder(schedule, request.seed, edges, by_chunk, buffer)
        if not isinstance(by_chunk, range):  # Any stretch of items may touch every chunk.
            return SequentialOrder(schedule, np.arange(0, schedule.n, buffer))
        chunks = min(
            _CHUNKS_PER_READER * self._store.parallelism, buffer * (len(edges) - 1) // schedule.n
        )
        return SequentialOrder(schedule, np.unique(edges[:: max(1, chunks)]))

    def _loads(self, spans: Iterable[Span]) -> Iterator[Load]:
        for epoch, step, last_step in spans:
            if step and self._fixed == "none":  # A resumed pass counts on the rows' places too.
                self._fixed = "cut"
            first, last = map(self._schedule.rows_before, (step, last_step or self._schedule.steps))
            ends = 0
            for segment in self._order.segments(epoch):
                begins, ends = ends, ends + segment.size
                if (start := max(begins, first)) < (stop := min(ends, last)):
                    job = partial(self._hold, segment, start - begins, stop - begins)
                    yield Load(epoch, start, stop, self._loader.submit(job))

    def _hold(self, segment: Segment, start: int, stop: int) -> Held:
        view, (members, picks) = self._view, segment.draw().part(start, stop)
        if self._any_row:
            return Held(self._store, view, members, picks)
        rows = view.rows_spanned(members)
        paths = list(dict.fromkeys(source.path for source in self._sources.values()))
        buffer = self._store.load(paths, rows, self._loader.closed, self._fixed)
        if view.window or not is_ascending(view.first_rows(members)):
            return Held(buffer, view, members, picks, rows)
        everything = range(len(rows))  # It holds the members in their order, so none is looked up.
        return Held(buffer, View(everything), everything, picks)


def exact_order(request: Request) -> Order:
    """For rows that can be read in any order."""
    schedule, training, seed = request.schedule, request.training, request.seed
    assert schedule is not None
    if shares := request.shares:
        return WeightedOrder(schedule, shares.weights, request.recipe.items_by_member, seed)
    return ExactOrder(schedule, (training and training.order) or plain(schedule.n, seed))


def _fetch(stretches: list[tuple[Future[Held], slice]], sources: Sources) -> Rows:
    return join([_gather(held.result(), stretch, sources) for held, stretch in stretches])


def _gather(held: Held, stretch: slice, sources: Sources) -> Rows:
    store, view, members, picks, loaded = held
    items = select(members, picks[stretch])
    columns: dict[KeyPath, Column] = {}
    # In a window, the past, the future and the labels have rows of their own.
    for steps in dict.fromkeys(own.steps for own in sources.values()) if view.window else [_PAST]:
        wanted = {at: own for at, own in sources.items() if not view.window or own.steps == steps}
        rows = view.rows(items, steps)
        rows = rows if loaded is None else loaded.searchsorted(as_array(rows))
        axes = (len(rows),) if isinstance(rows, range) else rows.shape
        flat = (
            as_positions(rows) if isinstance(rows, range) else Runs.of(rows) if axes[1:] else rows
        )
        taken = store.take([own.path for own in wanted.values()], flat)
        for path, own in wanted.items():
            column = own.picked(taken[own.path])
            columns[path] = column.reshaped(axes + column.values.shape[1:]) if axes[1:] else column
    first = view.first_rows(items)
    if store.positions is None or loaded is not None:
        return Rows(columns, first.copy())
    return Rows(columns, store.positions[first])
