"""Supply a pass with rows that the user's code reads, a bounded way ahead.

Another supply gives the rows as they were given. They are cut into parts that take a few tens
of milliseconds to read, and go to the workers well before the pass asks for them.
"""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import count

import numpy as np

from tffeed.core.column import Column
from tffeed.core.keys import Array, KeyPath
from tffeed.core.lazy import lazy
from tffeed.core.machine import cores
from tffeed.core.rows import Rows, join
from tffeed.order.random import digest
from tffeed.order.schedule import Cut, Shard
from tffeed.reading.crew import MOST_BYTES_AHEAD, Job
from tffeed.reading.program import Failure, Task
from tffeed.reading.sites import finishes
from tffeed.run.blocks import FILLER, Part, Span, Supply
from tffeed.run.request import Request
from tffeed.run.sizing import BlockSizes
from tffeed.run.workers import Workers
from tffeed.stores.read.failures import MOST_IN_A_ROW, error_of, message_of
from tffeed.stores.read.reading import Reading

_MOST_ROWS_AHEAD = 32_768  # Until they are read, rows of Python objects are far larger.
_MOST_PARTS_AHEAD = 128
_PART_BYTES = 16 << 20

MakeSupply = Callable[[Request], Supply]

_recording = threading.Lock()


@dataclass(frozen=True, eq=False)
class _Unfinished(Request):
    """A request that is only supplied."""

    only: Sequence[KeyPath] = ()
    size: int | None = None
    on_error = "omit"

    def __post_init__(self) -> None:
        """The request that it serves has been checked."""

    @lazy
    def paths(self) -> Sequence[KeyPath]:
        return self.only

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
            _Unfinished(**same, only=reading.fetched, size=request.batch_size)
        )
        self._seen: Rows | None = None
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
        waiting: deque[Part] = deque()
        rows, streak = 0, None
        most = self._rows_ahead if self.threads else 0
        with closing(self._pieces(spans)) as pieces:
            try:
                for piece in pieces:
                    if isinstance(piece, Part):
                        waiting.append(piece)
                    elif piece:
                        cut, given = piece
                        job = self._job(cut, given)
                        while not (self.threads or self._queue.finishes(job)):
                            yield None
                        before, streak = streak, Future[int]()
                        waiting.append(
                            Part(cut, partial(self._rows, cut, given, job, before, streak))
                        )
                        rows += cut.batches * cut.size
                    while waiting and (
                        not piece or rows > most or len(waiting) > _MOST_PARTS_AHEAD
                    ):
                        rows -= waiting[0].cut.batches * waiting[0].cut.size
                        yield waiting.popleft()
                    if not piece:
                        yield None
            except Exception:  # It comes after the rows before it.
                yield from waiting
                raise
        while waiting:
            yield waiting.popleft()

    def _pieces(
        self, spans: Iterable[Span]
    ) -> Generator[Part | tuple[Cut, Rows] | None, None, None]:
        growing = (2 ** min(turn // 2, 30) for turn in count())  # The first batch comes at once.
        with closing(self._supply.parts(spans)) as parts:
            for part in parts:
                if not part or part.cut.pad == part.cut.size:  # There is nothing to read.
                    yield part
                    continue
                fetched = self._fetcher.submit(part.fetch)
                while not finishes(fetched):
                    yield None
                yield from self._cut_up(part.cut, fetched.result(), growing)

    def _cut_up(self, cut: Cut, rows: Rows, growing: Iterator[int]) -> Iterator[tuple[Cut, Rows]]:
        done = 0
        while done < cut.batches:
            most = (
                min(self._queue.rows_at_once, _PART_BYTES // self._queue.pace.row_bytes) // cut.size
            )
            batches = max(1, min(most, next(growing), cut.batches - done))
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
        run = 0
        try:
            outcome = self._queue.result(job)
            failed = sorted(outcome.failures)
            run = before.result() if before and 0 in outcome.failures else 0
            for row in failed:
                run = run + 1 if row == 0 or row - 1 in outcome.failures else 1
                self._skip(job.task, row, outcome.failures[row], run)
            run = run if given.size - 1 in outcome.failures else 0
        finally:
            streak.set_result(run)
        bad = np.zeros(given.size, bool)
        bad[failed] = True
        rows = Rows({}, given.positions[:0])
        if not bad.all():
            rows = self._reading.encoded(given, outcome, np.flatnonzero(~bad) if failed else None)
        if self._request.on_error != "fill":
            return rows
        if self._request.one_shot and rows.size:
            self._seen = self._seen or rows.cycled(1)
        if failed:
            rows = self._filled(rows, bad, cut.size, job.task, outcome.failures[failed[0]])
        return Rows(rows.columns | {FILLER: Column(bad)}, rows.positions)

    def _skip(self, task: Task, row: int, failure: Failure, in_a_row: int) -> None:
        request = self._request
        if request.on_error == "raise" or not failure.skippable:
            advice = 'Mend or drop the row, or pass on_error="skip".'
            if request.recipe.options.on_error == "skip":
                advice = "It cannot be skipped, since its prediction would pass for a real one."
            raise error_of(task, row, failure, advice)
        errors, message = self._reading.errors, message_of(task, row, failure)
        with _recording:
            is_first, errors[int(task.index[row])] = not errors, message
        if is_first:
            warnings.warn(
                f"{message}. It is skipped; feeder.errors lists all such rows.", stacklevel=1
            )
        if in_a_row >= MOST_IN_A_ROW:
            raise error_of(
                task, row, failure, f"That makes {in_a_row} rows in a row, too many to skip."
            )

    def _filled(self, good: Rows, bad: Array, size: int, task: Task, failure: Failure) -> Rows:
        """Each gap gets the first good row of its batch, so that timing has no say in it."""
        picks = np.where(bad, good.size, np.cumsum(~bad) - 1)
        firsts = np.minimum.reduceat(picks, np.arange(0, len(bad), size))
        picks = np.where(bad, firsts.repeat(size)[: len(bad)], picks)
        if (firsts == good.size).any():
            if not (spare := self._spare):
                raise error_of(
                    task, int(bad.argmax()), failure, "No other row can stand in for it."
                )
            good = join([good, spare] if good.size else [spare])
        return good.take(picks)

    @lazy
    def _spare(self) -> Rows | None:
        """For a batch without a good row: the feeder's first."""
        request = self._request
        if request.one_shot:
            return self._seen
        whole = replace(request.recipe, shard=Shard())
        search = _Unfinished(whole, only=request.paths, size=request.batch_size)
        supply = ReadSupply(search, self._reading, self._make_supply)
        with closing(supply), closing(supply.parts([Span(0, 0)])) as parts:
            found = (part.fetch() for part in parts if part)
            return next((rows.cycled(1) for rows in found if rows.size), None)
