"""Weights: every batch of every worker holds each member's share, rounded up or down.

The shares are laid end to end from 0 to 1, and a step's rows are evenly spaced points on that
line. The points shift from step to step by the golden ratio, so the rounding evens out. Workers
take the points in turn, which leaves each one's evenly spaced too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import accumulate

import numpy as np

from tffeed.core.column import ranges
from tffeed.core.keys import Array
from tffeed.core.lazy import lazy
from tffeed.order.mix.hands import Hand, counts_of, go_round, member_of, permutations, small_ints
from tffeed.order.random import permutation
from tffeed.order.schedule import Schedule
from tffeed.order.segments import Draw, Segment

_ONE, _SHIFT = 1 << 32, 2_654_435_769  # 1 and the golden ratio's fraction, in fixed point.
_PATTERN_ROWS = 4096  # Within an epoch, the members' places in a batch repeat after this many.


@dataclass(frozen=True, eq=False)
class Shares:
    """Member m has the positions from `edges[m]` to `edges[m + 1]`, and `weights[m]`."""

    edges: Array
    weights: tuple[float, ...]

    def items(self, positions: Array) -> list[Array]:
        """The items of each member, among items with these positions."""
        members = member_of(positions, self.edges)
        items = [np.flatnonzero(members == member) for member in range(len(self.weights))]
        for member, weight in enumerate(self.weights):
            if weight and not len(items[member]):
                raise ValueError(
                    f"This part of the mix holds no row of feeders[{member}], so its batches "
                    "cannot hold that one's share. Split each feeder, and mix the parts."
                )
        return items


class Weighted(Hand):
    def __init__(
        self,
        schedule: Schedule,
        epoch: int,
        weights: Sequence[float],
        sizes: Sequence[int],
        seed: int | None,
    ) -> None:
        self._size, self._sizes, self._seed = schedule.batch_size, sizes, seed
        totals = list(accumulate(map(Fraction, weights), initial=Fraction()))
        marks = [total / totals[-1] for total in totals]
        # Steps are those of one feeder, so that the number of workers changes no step's rows.
        full, rest = divmod(schedule.n, schedule.stride)
        kinds = [(schedule.stride, full), (rest, int(bool(schedule.tail)))]
        cuts = np.concatenate([_cuts(marks, rows, epoch * n, n) for rows, n in kinds])
        self._first = np.diff(sum(_summed_cuts(marks, rows, epoch * n) for rows, n in kinds))
        worker, workers = schedule.shard
        # For each step and member: the rows of all workers, of this one, and of those before it.
        self._all = np.diff(cuts)
        self._own = np.diff((cuts + (workers - 1 - worker)) // workers)
        self._earlier = np.diff(cuts // workers * worker + np.minimum(cuts % workers, worker))
        self._key = "pattern", seed or 0, epoch, worker

    def members(self, start: int, stop: int) -> Array:
        size, first = self._size, start // self._size
        counts = self._own[first : -(-stop // size)]
        members = np.tile(small_ints(len(self._sizes)), len(counts)).repeat(counts.ravel())
        if self._seed is not None:
            full, rest = divmod(len(members), size)
            places = self._patterns.take(np.arange(first, first + full) % len(self._patterns), 0)
            places += np.arange(full)[:, None] * size
            members = members[np.append(places, full * size + permutation(rest, *self._key))]
        return members[start - first * size : stop - first * size]

    @lazy
    def _patterns(self) -> Array:
        """Orders for the rows of a full batch."""
        return permutations(-(-_PATTERN_ROWS // self._size), self._size, *self._key)

    def before(self, row: int) -> Array:
        step = row // self._size
        inside = counts_of(self.members(step * self._size, row), len(self._sizes))
        before: Array = self._own[:step].sum(0) + inside
        return before

    def stretch(self, member: int) -> range:
        start = self._first[member] + self._earlier[:, member].sum()
        return range(start, start + self._own[:, member].sum())

    def items(self, member: int) -> Array:
        each = self._all[:, member]
        starts = self._first[member] + np.cumsum(each) - each + self._earlier[:, member]
        turns = ranges(starts, self._own[:, member])
        return go_round(turns, self._sizes[member], self._seed, member)


@dataclass(frozen=True)
class WeightedOrder:
    """For one table that holds the rows of all members, such as the cache of a mix."""

    schedule: Schedule
    weights: Sequence[float]
    items: Sequence[Array]
    seed: int | None

    def segments(self, epoch: int) -> Iterator[Segment]:
        size = self.schedule.rows_before(self.schedule.steps)
        yield Segment(size, partial(self._draw, epoch, size))

    def _draw(self, epoch: int, size: int) -> Draw:
        hand = Weighted(self.schedule, epoch, self.weights, list(map(len, self.items)), self.seed)
        members, picks = hand.members(0, size), np.empty(size, np.int64)
        for member, items in enumerate(self.items):
            picks[members == member] = items[hand.items(member)]
        return Draw(range(self.schedule.n), picks)


def _cuts(marks: Sequence[Fraction], rows: int, first: int, steps: int) -> Array:
    """For some steps of `rows` points each, how many points lie below each mark."""
    shifts = np.arange(steps, dtype=np.uint32) * np.uint32(_SHIFT)  # These wrap round at 1.
    shifts += np.uint32(first * _SHIFT % _ONE)
    whole, part = np.array([divmod(round(mark * rows * _ONE), _ONE) for mark in marks]).T
    cuts: Array = whole + (part + shifts[:, None] >= _ONE)
    return cuts


def _summed_cuts(marks: Sequence[Fraction], rows: int, steps: int) -> Array:
    """`_cuts(marks, rows, 0, steps).sum(0)`, at once however many steps there are."""
    sums = [_floor_sum(steps, _SHIFT, round(mark * rows * _ONE), _ONE) for mark in marks]
    return np.array([each - sums[0] for each in sums])


def _floor_sum(n: int, slope: int, start: int, divisor: int) -> int:
    """The sum of `(slope * i + start) // divisor` over `range(n)`, by Euclid's algorithm."""
    total = 0
    while n:
        total += slope // divisor * n * (n - 1) // 2 + start // divisor * n
        slope, start = slope % divisor, start % divisor
        n, start = divmod(slope * n + start, divisor)
        slope, divisor = divisor, slope
    return total
