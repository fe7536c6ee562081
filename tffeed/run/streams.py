"""Supply a pass from a stream, with as many batches as have arrived."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import repeat

from tffeed.core.rows import Rows, join
from tffeed.order.schedule import Cut, Schedule
from tffeed.run.blocks import Part, Span
from tffeed.run.request import Request
from tffeed.stores.stream.place import Pacing, Place


class StreamSupply:
    threads = 0  # A row that is fetched has left the stream.

    def __init__(self, request: Request) -> None:
        self._request, recipe = request, request.recipe
        self._stride = (request.batch_size or 1) * recipe.shard.workers
        self._pacing = Pacing(
            stride=max(self._stride, request.pace),
            row_bytes=recipe.item_bytes(recipe.fields),
            seed=request.seed,
            buffer=0 if request.seed is None else recipe.buffer_rows,
            look=request.look,
            sieves=recipe.sieves,
        )
        self._limits = repeat(1) if request.one_shot else request.sizes.limits()

    def close(self) -> None:
        pass

    def parts(self, spans: Iterable[Span]) -> Generator[Part | None, None, None]:
        walk = self._batches if self._request.batch_size else self._ready_made
        with closing(self._request.recipe.store.open(self._pacing)) as place:
            yield from place.guarded(part for span in spans for part in walk(place, span))

    def _batches(self, place: Place, span: Span) -> Iterator[Part | None]:
        request, stride, (epoch, step, last) = self._request, self._stride, span
        known = None if request.one_shot else request.schedule
        replays = step > 0 or request.recipe.shard.workers > 1
        start = divmod(known.position(epoch, step), known.n) if known else (epoch, 0)
        yield from place.seek(*start, replays)
        taken = 0
        while not known or step < (last or known.steps):
            have = yield from place.wait_for(stride)
            # Until a stream of unknown length ends, it looks like one that ends on a full batch.
            seen = taken + (have if place.ended else have - have % stride)
            schedule = known or request.schedule_of(seen)
            if step == schedule.steps:
                if have:  # The short batch that "discard" drops.
                    place.take(have)
                return
            most = min(next(self._limits), max(1, have // stride), (last or schedule.steps) - step)
            cut = schedule.cut(epoch, step, most)
            rows = yield from _rows(place, schedule, cut, replays)
            step, taken = step + cut.batches, taken + rows.size
            yield _part(cut, rows)

    def _ready_made(self, place: Place, span: Span) -> Iterator[Part | None]:
        yield from place.seek(span.epoch, 0)
        step = 0
        while True:
            count, size = yield from place.wait_for_batches()
            if not count:
                return
            count = 1 if self._request.one_by_one else count
            yield _part(Cut(span.epoch, step, count, size), place.take(count * size))
            step += count


def _rows(place: Place, schedule: Schedule, cut: Cut, replays: bool) -> Generator[None, None, Rows]:
    """This worker's rows in a cut, which may run on into the source's next epoch."""
    steps, parts = (cut.step, cut.step + cut.batches), []
    for epoch, start, stop in schedule.spans(*(schedule.position(cut.epoch, at) for at in steps)):
        yield from place.seek(epoch, start, replays)
        yield from place.wait_for(stop - start)
        parts.append(place.take(stop - start))
    rows = join(parts)
    return rows.take(schedule.interleaved(*steps)) if schedule.shard.workers > 1 else rows


def _part(cut: Cut, rows: Rows) -> Part:
    return Part(cut, lambda: rows)
