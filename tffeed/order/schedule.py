"""The only place that knows about last batches, shards and resuming."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tffeed.core.keys import Array
from tffeed.core.options import LastBatch


class Shard(NamedTuple):
    worker: int = 0
    workers: int = 1


class Cut(NamedTuple):
    """Consecutive batches of one size: what a block holds."""

    epoch: int
    step: int
    batches: int
    size: int
    pad: int = 0  # Filler rows at the end, included in `size`. Only in a cut of one batch.


class Schedule:
    """How epochs of `n` items become steps, and which part of each step is one worker's.

    A step takes `stride` items, `batch_size` for each worker. An epoch is `even` such steps and
    then the `tail`: up to two smaller ones, which the workers share as equally as they can.
    """

    def __init__(self, n: int, batch_size: int, last_batch: LastBatch, shard: Shard) -> None:
        self.n, self.batch_size, self.last_batch, self.shard = n, batch_size, last_batch, shard
        self.stride = batch_size * shard.workers
        self.even, rest = divmod(n, self.stride)
        self.tail = [rest] if rest and last_batch in ("keep", "pad") else []
        if n < shard.workers:
            raise ValueError(f"{n} rows cannot feed {shard.workers} workers. Use fewer workers.")
        if not self.even and not self.tail:
            raise ValueError(
                f"last_batch={last_batch!r} leaves no batch: a step takes {self.stride} rows and "
                f'there are only {n}. Lower batch_size, or use "keep" or "pad".'
            )
        if last_batch == "keep" and 0 < rest < shard.workers:
            if batch_size == 1:
                raise ValueError(
                    f"{n} rows in batches of 1 cannot give {shard.workers} workers equal step "
                    'counts. Raise batch_size, or use last_batch="pad" or "discard".'
                )
            self.even -= 1  # Borrow from the step before, so that no worker's batch is empty.
            self.tail = [self.stride + rest - shard.workers, shard.workers]
        self.steps = self.even + len(self.tail)

    @property
    def all_full(self) -> bool:
        return not self.tail or self.last_batch == "pad"

    def position(self, epoch: int, step: int) -> int:
        """Where in the run a step begins."""
        length = self.even * self.stride if self.last_batch == "roll_over" else self.n
        even = min(step, self.even)
        return epoch * length + even * self.stride + sum(self.tail[: step - even])

    def rows_before(self, step: int, worker: int | None = None) -> int:
        """How many real rows a worker (by default this one) gets in an epoch before `step`."""
        worker = self.shard.worker if worker is None else worker
        even = min(step, self.even)
        tail = (len(self._share(total, worker)) for total in self.tail[: step - even])
        return even * self.batch_size + sum(tail)

    def cut(self, epoch: int, step: int, most_batches: int) -> Cut:
        if step < self.even:
            return Cut(epoch, step, min(most_batches, self.even - step), self.batch_size)
        real = len(self._share(self.tail[step - self.even], self.shard.worker))
        pad = self.batch_size - real if self.last_batch == "pad" else 0
        return Cut(epoch, step, 1, real + pad, pad)

    def interleaved(self, start: int, stop: int) -> Array:
        """This worker's share of each of some steps, counted from where the first one begins."""
        even = max(0, min(stop, self.even) - start)
        own = self.shard.worker * self.batch_size + np.arange(self.batch_size)
        parts = [(np.arange(even)[:, None] * self.stride + own).ravel()]
        for step in range(start + even, stop):
            share = self._share(self.tail[step - self.even], self.shard.worker)
            begins = self.position(0, step) - self.position(0, start)
            parts.append(begins + np.arange(share.start, share.stop))
        return np.concatenate(parts)

    def contiguous(self, epoch: int) -> tuple[int, int]:
        """This worker's share of an epoch as one stretch of the run."""
        earlier = sum(self.rows_before(self.steps, other) for other in range(self.shard.worker))
        start = self.position(epoch, 0) + earlier
        return start, start + self.rows_before(self.steps)

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """A stretch of the run as (epoch, start, stop) within each epoch's order."""
        for epoch in range(start // self.n, (stop - 1) // self.n + 1):
            origin = epoch * self.n
            yield epoch, max(start - origin, 0), min(stop - origin, self.n)

    def _share(self, total: int, worker: int) -> range:
        each, extra = divmod(total, self.shard.workers)
        start = worker * each + min(worker, extra)
        return range(start, start + each + (worker < extra))
