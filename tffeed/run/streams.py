"""A pass over a stream: cut the rows into batches as they become available."""

import sys
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat

from tffeed.encode.encoder import Encoder, Rows, join
from tffeed.errors import DataError
from tffeed.options import LastBatch
from tffeed.order.random import permutation
from tffeed.order.schedule import Cut, Schedule, Shard
from tffeed.run.cursor import SPENT, Cursor
from tffeed.run.feed import Make, Pass, T
from tffeed.run.sizing import BlockSizes
from tffeed.run.tap import Tap
from tffeed.structure import Array

_READ_AHEAD_BYTES = 8 << 20
_READ_AHEAD_ROWS = 32_768  # Until they are encoded, rows of Python objects are far larger.


@dataclass(frozen=True)
class StreamPass:
    tap: Tap
    encoder: Encoder
    n_samples: int | None
    batch_size: int | None
    last_batch: LastBatch
    shard: Shard
    seed: int | None  # None keeps the given order.
    buffer: int
    row_bytes: int
    sizes: BlockSizes

    @property
    def _stride(self) -> int:
        return (self.batch_size or 1) * self.shard.workers

    def run(self, epochs: Iterable[int], step: int, make: Make[T], look: bool = False) -> Pass[T]:
        if self.tap.stream.one_shot:
            yield from self._one_shot(epochs, make, look)
            return
        cursor, limits = None, self.sizes.limits()
        try:
            for epoch in epochs:
                if cursor is None or self.last_batch != "roll_over":
                    if cursor:
                        cursor.reader.close()
                    # Shards and a resumed pass count on finding each row in the same place.
                    replays = self.shard.workers > 1 or step
                    first = self.tap.first_rows(self.encoder) if replays else None
                    cursor = Cursor(self.encoder, self.n_samples, first)
                    cursor.attach(self.tap.reader())
                    head = yield from self._seek(cursor, epoch, step)
                yield from self._epoch(cursor, epoch, step, head, limits, make)
                step = 0
        finally:
            if cursor:
                cursor.reader.close()

    def _one_shot(self, epochs: Iterable[int], make: Make[T], look: bool) -> Pass[T]:
        """One batch at a time from the stream's one cursor, so that no row leaves it early."""
        tap, token, lent = self.tap, object(), list[Rows]()
        if not look:
            tap.owner = token

        def borrow(cut: Cut, rows: Rows) -> T:
            lent.append(rows.take(slice(0, rows.size - cut.pad)))
            return make(cut, rows.cycled(rows.size))

        def blocks() -> Pass[T]:
            for epoch in epochs:
                self._start(cursor, epoch)
                yield from self._epoch(cursor, epoch, 0, None, repeat(1), borrow if look else make)
                if cursor.available and not look:
                    cursor.pop(cursor.available)  # The short batch that "discard" drops.

        with tap.lock:
            cursor, inner = self._own_cursor(), blocks()
        try:
            while True:
                with tap.lock:
                    if not look and tap.owner is not token:
                        raise RuntimeError(
                            "A newer pass took over this one-shot stream, so this one cannot go "
                            "on. For passes side by side, pass a function or use feeder.cache()."
                        )
                    try:
                        block = next(inner)
                    except StopIteration:
                        return
                yield block
        finally:
            if not sys.is_finalizing():  # Then a thread may have ended with the lock held.
                with tap.lock:
                    for rows in reversed(lent):
                        cursor.restore(rows)
                    if tap.owner in (token, None):
                        tap.owner = None
                        cursor.reader.stop()

    def _own_cursor(self) -> Cursor:
        if self.tap.loss:
            raise DataError(self.tap.loss)
        if self.tap.cursor is None:
            self.tap.cursor = Cursor(self.encoder, self.n_samples)
            self.tap.cursor.attach(self.tap.reader())
        if repr(self.tap.cursor.encoder.fields) != repr(self.encoder.fields):
            raise ValueError(
                "This one-shot stream has rows waiting that were encoded under other options. "
                "Set the options before the first pass, or pass a function."
            )
        return self.tap.cursor

    def _start(self, cursor: Cursor, epoch: int) -> None:
        def mixer(size: int, first_row: int) -> Array:
            return permutation(size, "stream", self.seed or 0, epoch, first_row)

        cursor.epoch = epoch
        cursor.arrange(None if self.seed is None else mixer, self.buffer, self._stride)
        ahead = min(_READ_AHEAD_ROWS, _READ_AHEAD_BYTES // self.row_bytes)
        cursor.reader.start(self._stride, max(ahead, 2 * self._stride))

    def _schedule(self, n: int) -> Schedule:
        return Schedule(n, self.batch_size or 1, self.last_batch, self.shard)

    def _seek(self, cursor: Cursor, epoch: int, step: int) -> Generator[None, None, Rows | None]:
        """Replay the source up to a step. Returns the epoch's first batch, if that was passed."""
        head, skip = None, 0
        if self.n_samples and self.batch_size:
            schedule = self._schedule(self.n_samples)
            epoch, skip = divmod(schedule.position(epoch, step), self.n_samples)
        self._start(cursor, epoch)
        while skip:
            yield from cursor.fill(min(skip, self._stride))
            rows = cursor.pop(min(skip, cursor.available))
            skip -= rows.size
            if head is None and self.last_batch == "pad":
                head = rows.take(schedule.interleaved(0, 1))
        return head

    def _epoch(
        self,
        cursor: Cursor,
        epoch: int,
        step: int,
        head: Rows | None,
        limits: Iterator[int],
        make: Make[T],
    ) -> Pass[T]:
        if self.batch_size is None:
            yield from self._ready_made(cursor, epoch, make)
            return
        stride, done = self._stride, 0
        known = self.n_samples and not self.tap.stream.one_shot and self._schedule(self.n_samples)
        while not known or step < known.steps:
            yield from cursor.fill(stride)
            if self.last_batch == "roll_over" and cursor.available < stride:
                cursor.attach(self.tap.reader())
                self._start(cursor, cursor.epoch + 1)
                continue
            have = cursor.available
            if not done + have:
                raise DataError(SPENT)
            # Until a stream of unknown length ends, it looks like one that ends on a full batch.
            schedule = known or self._schedule(
                done + (have if cursor.ended else have - have % stride)
            )
            if step == schedule.steps:
                return
            cut = schedule.cut(epoch, step, min(next(limits), max(1, have // stride)))
            rows = cursor.pop(schedule.position(0, step + cut.batches) - schedule.position(0, step))
            done += rows.size
            if self.shard.workers > 1:
                rows = rows.take(schedule.interleaved(step, step + cut.batches))
            if head is None and self.last_batch == "pad":
                head = rows.cycled(self.batch_size)
            if cut.pad and head:
                rows = join([rows, head.cycled(cut.pad)])
            step += cut.batches
            yield make(cut, rows)

    def _ready_made(self, cursor: Cursor, epoch: int, make: Make[T]) -> Pass[T]:
        step = 0
        while True:
            yield from cursor.fill(1)
            if not cursor.available:
                if not step:
                    raise DataError(SPENT)
                return
            yield from cursor.fill(cursor.run_of_equal_items()[0])
            size, count = cursor.run_of_equal_items()
            count = 1 if self.tap.stream.one_shot or self.sizes.one_by_one else count
            yield make(Cut(epoch, step, count, size), cursor.pop(count * size))
            step += count
