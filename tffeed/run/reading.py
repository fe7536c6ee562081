"""Supply a pass with rows that the user's code reads, a bounded way ahead.

Another supply gives the rows as they were given. They are cut into parts that take a few tens
of milliseconds to read, and go to the workers well before the pass asks for them.
"""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import count

import numpy as np

from tffeed.core.column import Column
from tffeed.core.lazy import lazy
from tffeed.core.machine import cores
from tffeed.core.rows import Rows, join
from tffeed.order.random import digest
from tffeed.order.schedule import Cut, Shard
from tffeed.reading.jobs import MOST_BYTES_AHEAD, Job
from tffeed.reading.program import Task
from tffeed.reading.sites import finishes
from tffeed.run.blocks import FILLER, Part, Span
from tffeed.run.request import Request
from tffeed.run.sizing import BlockSizes
from tffeed.run.skipping import skip, stand_ins
from tffeed.run.supplying import InnerRequest, MakeSupply
from tffeed.run.workers import Workers
from tffeed.stores.read.failures import error_of
from tffeed.stores.read.reading import Reading

_MOST_ROWS_AHEAD = 32_768  # Until they are read, rows of Python objects are far larger.
_MOST_PARTS_AHEAD = 128
_PART_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class _InBatches(InnerRequest):
    """With the batches of the request that it serves."""

    size: int | None = None
    on_error = "omit"

    @lazy
    def batch_size(self) -> int | None:
        return self.size

    @lazy
    def sizes(self) -> BlockSizes:
        return BlockSizes(self.rows * self.recipe.item_bytes(self.only))


class ReadSupply:
    def __init__(self, request: Request, reading: Reading, make_supply: MakeSupply) -> None:
        self._request, self._reading, self._make_supply = request, reading, make_supply
        same = {own.name: getattr(request, own.name) for own in fields(Request) if own.init}
        same["recipe"] = replace(request.recipe, store=reading.given)
        self._supply = make_supply(
            _InBatches(**same, only=reading.fetched, size=request.batch_size)
        )
        self._first_good: Rows | None = None  # Of a one-shot stream.
        self._fetcher = Workers(min(1, self._supply.threads))
        self._queue = reading.queue()
        row_bytes = request.recipe.item_bytes(request.paths)
        fitting = min(_MOST_ROWS_AHEAD, MOST_BYTES_AHEAD // row_bytes)
        self._rows_ahead = max(fitting, 2 * self._queue.width)
        self._guesses: dict[Cut, Job] = {}
        self.threads = 0 if request.one_shot else cores()  # Rows read ahead would be lost.

    def close(self) -> None:
        self._queue.close()
        self._fetcher.close()
        self._supply.close()

    def parts(self, spans: Iterable[Span]) -> Generator[Part | None, None, None]:
        """Parts are held back, so that their rows are read before they are asked for."""
        held: deque[Part] = deque()
        rows, most = 0, self._rows_ahead if self.threads else 0
        with closing(self._submitted(spans)) as parts:
            try:
                for part in parts:
                    if part is None:
                        yield from _drained(held)
                        rows = 0
                        yield None
                        continue
                    held.append(part)
                    rows += part.cut.batches * part.cut.size
                    while rows > most or len(held) > _MOST_PARTS_AHEAD:
                        rows -= held[0].cut.batches * held[0].cut.size
                        yield held.popleft()
            except Exception:  # It comes after the rows before it.
                yield from _drained(held)
                raise
        yield from _drained(held)

    def _submitted(self, spans: Iterable[Span]) -> Generator[Part | None, None, None]:
        growing = (2 ** min(turn // 2, 30) for turn in count())  # The first batch comes at once.
        streak: Future[int] | None = None
        with closing(self._supply.parts(spans)) as parts:
            for part in parts:
                if not part or part.cut.pad == part.cut.size:  # There is nothing to read.
                    yield part
                    continue
                fetched = self._fetcher.submit(part.fetch)
                while not finishes(fetched):
                    yield None
                for cut, given in self._cut_up(part.cut, fetched.result(), growing):
                    job = self._job(cut, given)
                    while not (self.threads or self._queue.finishes(job)):
                        yield None
                    before, streak = streak, Future()
                    yield Part(cut, partial(self._rows, cut, given, job, before, streak))

    def _cut_up(self, cut: Cut, rows: Rows, growing: Iterator[int]) -> Iterator[tuple[Cut, Rows]]:
        done = 0
        while done < cut.batches:
            most = min(self._queue.rows_at_once, _PART_BYTES // self._queue.pace.row_bytes)
            batches = max(1, min(most // cut.size, next(growing), cut.batches - done))
            own = rows.take(slice(done * cut.size, (done + batches) * cut.size))
            yield cut._replace(step=cut.step + done, batches=batches), own
            done += batches

    def _job(self, cut: Cut, rows: Rows) -> Job:
        """A one-shot stream keeps its rows until they are due, so those are read on a guess."""
        job = self._guesses.pop(cut, None)
        if job is None or not np.array_equal(job.task.index, rows.positions):
            job = self._queue.submit(self._task(cut, rows))
        if self._request.one_shot and self._request.batch_size:
            self._guess(cut)
        return job

    def _guess(self, cut: Cut) -> None:
        wanted = min(4 * self._queue.rows_at_once, self._rows_ahead) // cut.size + 2
        if 2 * len(self._guesses) >= wanted:
            return
        if not (coming := self._reading.given.coming(wanted * cut.size)):
            return
        for step in range(len(self._guesses), coming.size // cut.size):
            later = cut._replace(step=cut.step + 1 + step)
            rows = coming.take(slice(step * cut.size, (step + 1) * cut.size))
            self._guesses[later] = self._queue.submit(self._task(later, rows))

    def _task(self, cut: Cut, rows: Rows) -> Task:
        request, (worker, workers) = self._request, self._request.recipe.shard
        places = rows.positions  # Ready-made batches come in the order given.
        if size := request.batch_size:
            batch, row = np.divmod(np.arange(rows.size), cut.size)
            places = ((cut.step + batch) * workers + worker) * size + row
        training = request.mode == "train"
        key = digest("read", request.recipe.options.seed, cut.epoch if training else 0)
        return self._reading.task(rows, places, key, training)

    def _rows(
        self, cut: Cut, given: Rows, job: Job, before: Future[int] | None, streak: Future[int]
    ) -> Rows:
        """`before` has the failures in a row that the last part ended on; `streak` gets ours."""
        request, ending = self._request, 0
        try:
            outcome = self._queue.result(job)
            failures = outcome.failures
            earlier = before.result() if before and 0 in failures else 0
            ending = skip(request, self._reading.errors, job.task, failures, earlier)
        finally:
            streak.set_result(ending)
        bad = np.zeros(given.size, bool)
        bad[list(failures)] = True
        rows = Rows({}, given.positions[:0])
        if not bad.all():
            rows = self._reading.encoded(given, outcome, np.flatnonzero(~bad) if failures else None)
        if request.on_error != "fill":
            return rows
        if request.one_shot and rows.size:
            self._first_good = self._first_good or rows.cycled(1)
        if failures:
            picks = stand_ins(bad, cut.size)
            if (picks == rows.size).any():
                if not (spare := self._spare):
                    row = min(failures)
                    raise error_of(
                        job.task, row, failures[row], "No other row can stand in for it."
                    )
                rows = join([rows, spare] if rows.size else [spare])
            rows = rows.take(picks)
        return Rows(rows.columns | {FILLER: Column(bad)}, rows.positions)

    @lazy
    def _spare(self) -> Rows | None:
        """For a batch without a good row: the feeder's first."""
        request = self._request
        if request.one_shot:
            return self._first_good
        whole = replace(request.recipe, shard=Shard())
        search = _InBatches(whole, only=request.paths, size=request.batch_size)
        supply = ReadSupply(search, self._reading, self._make_supply)
        with closing(supply), closing(supply.parts([Span(0, 0)])) as parts:
            found = (part.fetch() for part in parts if part)
            return next((rows.cycled(1) for rows in found if rows.size), None)


def _drained(parts: deque[Part]) -> Iterator[Part]:
    while parts:
        yield parts.popleft()
