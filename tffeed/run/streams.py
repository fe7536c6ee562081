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
        request = self._request
        if request.batch_size is None:
            walk = self._ready_made
        else:  # What is left of a one-shot stream is not what its schedule counts.
            walk = self._counted if request.schedule and not request.one_shot else self._uncounted
        with closing(request.recipe.store.open(self._pacing)) as place:
            yield from place.guarded(part for span in spans for part in walk(place, span))

    def _counted(self, place: Place, span: Span) -> Iterator[Part | None]:
        schedule, stride, (epoch, step, last) = self._request.schedule, self._stride, span
        assert schedule is not None
        last, replays = last or schedule.steps, step > 0 or schedule.shard.workers > 1
        yield from place.seek(*divmod(schedule.position(epoch, step), schedule.n), replays)
        while step < last:
            arrived = max(1, (yield from place.wait_for(stride)) // stride)
            cut = schedule.cut(epoch, step, min(next(self._limits), arrived, last - step))
            yield _part(cut, (yield from _rows(place, schedule, cut, replays)))
            step += cut.batches

    def _uncounted(self, place: Place, span: Span) -> Iterator[Part | None]:
        """Full batches while they come. Only then is there a schedule for the last one."""
        size, step = self._stride, 0
        yield from place.seek(span.epoch, 0)
        while (have := (yield from place.wait_for(size))) >= size:
            count = min(next(self._limits), have // size)
            yield _part(Cut(span.epoch, step, count, size), place.take(count * size))
            step += count
        schedule = self._request.schedule_of(step * size + have)
        if have:
            rest = place.take(have)  # Even if it is discarded.
            if step < schedule.steps:
                yield _part(schedule.cut(span.epoch, step, 1), rest)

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
