"""A worker's epoch as segments: sets of items that are held in memory together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol, overload

import numpy as np

from tffeed.core.keys import Array
from tffeed.order.random import permutation
from tffeed.order.schedule import Schedule

Items = Array | range


class Draw(NamedTuple):
    """Items to hold, and the order to serve them in: `members[picks]`."""

    members: Items
    picks: Items

    def part(self, start: int, stop: int) -> "Draw":
        """A stretch of the served order, holding no more than it needs."""
        if stop - start == len(self.picks):
            return self
        picks = self.picks[start:stop]
        if isinstance(self.members, range) and self.members.start == 0:
            return Draw(self.members, picks)
        return Draw(select(self.members, picks), range(stop - start))


class Segment(NamedTuple):
    size: int
    draw: Callable[[], Draw]


class Order(Protocol):
    def segments(self, epoch: int) -> Iterator[Segment]: ...


def as_array(items: Items) -> Array:
    return np.arange(items.start, items.stop) if isinstance(items, range) else items


def as_positions(items: Items) -> Array | slice:
    return slice(items.start, items.stop) if isinstance(items, range) else items


@overload
def select(items: Items, picks: Array) -> Array: ...
@overload
def select(items: Items, picks: Items) -> Items: ...
def select(items: Items, picks: Items) -> Items:
    """`items[picks]`. A range of a range stays one, so that its rows can be copied in one piece."""
    if isinstance(picks, range):
        return items[picks.start : picks.stop]
    if isinstance(items, range):
        return picks + items.start if items.start else picks
    return items[picks]


@dataclass(frozen=True)
class ExactOrder:
    """For tables that can be read at any row: one segment, in any order."""

    schedule: Schedule
    items: Callable[[int], Items]  # The order of an epoch.

    def segments(self, epoch: int) -> Iterator[Segment]:
        yield Segment(self.schedule.rows_before(self.schedule.steps), partial(self._draw, epoch))

    def _draw(self, epoch: int) -> Draw:
        schedule = self.schedule
        stretch = schedule.position(epoch, 0), schedule.position(epoch, schedule.steps)
        parts = [self.items(each)[start:stop] for each, start, stop in schedule.spans(*stretch)]
        run = np.concatenate([as_array(part) for part in parts]) if parts[1:] else parts[0]
        if schedule.shard.workers > 1:
            run = select(run, schedule.interleaved(0, schedule.steps))
        return Draw(range(schedule.n), run)


@dataclass(frozen=True)
class SequentialOrder:
    """For chunked tables that are not shuffled: the given order, a few chunks at a time."""

    schedule: Schedule
    edges: Array  # The items at which a segment may end.

    def segments(self, epoch: int) -> Iterator[Segment]:
        for _, start, stop in self.schedule.spans(*self.schedule.contiguous(epoch)):
            inner = self.edges[(self.edges > start) & (self.edges < stop)].tolist()
            for a, b in pairwise([start, *inner, stop]):
                yield Segment(b - a, partial(Draw, np.arange(a, b), range(b - a)))


@dataclass(frozen=True)
class MixedOrder:
    """For chunked tables: chunks in random order, and the items of several mixed together.

    Workers and the last batch are cut from the chunk order before any mixing, so that a worker
    reads only its own chunks.
    """

    schedule: Schedule
    seed: int
    edges: Array  # Chunk c holds the items by_chunk[edges[c]:edges[c + 1]].
    by_chunk: Items
    buffer: int  # Items mixed at once.

    def segments(self, epoch: int) -> Iterator[Segment]:
        sizes = np.diff(self.edges)
        for source_epoch, start, stop in self.schedule.spans(*self.schedule.contiguous(epoch)):
            chunks = permutation(len(sizes), "chunks", self.seed, source_epoch)
            ends = np.cumsum(sizes[chunks])
            begins = ends - sizes[chunks]
            first, last = np.clip(begins, start, stop), np.clip(ends, start, stop)
            pieces = np.stack([chunks, first - begins, last - begins], axis=1)[last > first]
            # Buffers of equal size: a small last one would hardly mix.
            n_buffers = -(-(stop - start) // self.buffer)
            middles = (first + last)[last > first] / 2 - start
            buffers = (middles * (n_buffers / (stop - start))).astype(np.int64)
            for group in np.split(pieces, np.flatnonzero(np.diff(buffers)) + 1):
                size = int((group[:, 2] - group[:, 1]).sum())
                yield Segment(size, partial(self._draw, source_epoch, group))

    def _draw(self, epoch: int, pieces: Array) -> Draw:
        parts = []
        for chunk, start, stop in sorted(pieces.tolist()):
            first, end = self.edges[chunk : chunk + 2].tolist()
            if stop - start == end - first:
                parts.append(np.arange(first, end))
            else:
                inside = permutation(end - first, "chunk", self.seed, epoch, chunk)
                parts.append(first + np.sort(inside[start:stop]))
        members = select(self.by_chunk, np.concatenate(parts))
        return Draw(members, permutation(len(members), "mix", self.seed, epoch, *pieces[0]))
