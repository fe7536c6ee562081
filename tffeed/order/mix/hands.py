"""One worker's epoch of a mix, and the two hands that hold every row once."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

from tffeed.core.keys import Array
from tffeed.order.random import digest, permutation
from tffeed.order.schedule import Schedule
from tffeed.order.segments import Items, as_array

_TILE = 1 << 14
_ROUNDS_AT_ONCE = 1 << 12  # In rows: a small member goes round many times in an epoch.


class Hand(ABC):
    @abstractmethod
    def members(self, start: int, stop: int) -> Array:
        """The member that gives each of these rows of the worker's epoch."""

    @abstractmethod
    def before(self, row: int) -> Array:
        """How many of the worker's earlier rows each member gives."""

    def stretch(self, member: int) -> range:
        """The turns to take from a member that is read in sequence."""
        raise NotImplementedError

    @abstractmethod
    def items(self, member: int) -> Array:
        """The items to take from a member that can be read at any row."""


class Picked(Hand):
    """For an epoch whose rows have been picked already, as from one table."""

    def __init__(self, rows: Items, edges: Array) -> None:
        self._rows, self._edges = as_array(rows), edges
        self._members = member_of(self._rows, edges)

    def members(self, start: int, stop: int) -> Array:
        return self._members[start:stop]

    def before(self, row: int) -> Array:
        return counts_of(self._members[:row], len(self._edges) - 1)

    def items(self, member: int) -> Array:
        items: Array = self._rows.compress(self._members == member)
        items -= self._edges[member]
        return items


class Spread(Hand):
    """Each member's rows spread evenly over the epoch or, without a seed, one after another.

    A worker takes one stretch of the run. It is worked out by tiles, so its size costs nothing.
    """

    def __init__(self, schedule: Schedule, epoch: int, edges: Array, seed: int | None) -> None:
        self._schedule, self._edges, self._seed = schedule, edges, seed
        self._sizes = np.diff(edges)
        self._start, stop = schedule.contiguous(epoch)
        self._first, self._last = self._turns(self._start), self._turns(stop)

    def members(self, start: int, stop: int) -> Array:
        spans = self._schedule.spans(self._start + start, self._start + stop)
        tiles = [
            self._tile(epoch, at)[max(0, a - at) : b - at]
            for epoch, a, b in spans
            for at in range(a - a % _TILE, b, _TILE)
        ]
        return np.concatenate(tiles or [small_ints(len(self._sizes))[:0]])

    def before(self, row: int) -> Array:
        before: Array = self._turns(self._start + row) - self._first
        return before

    def stretch(self, member: int) -> range:
        return range(self._first[member], self._last[member])

    def items(self, member: int) -> Array:
        turns = as_array(self.stretch(member))
        return go_round(turns, int(self._sizes[member]), self._seed, member)

    def _turns(self, position: int) -> Array:
        """Each member's rows before a position of the run."""
        epoch, row = divmod(position, self._schedule.n)
        at = row - row % _TILE
        inside = counts_of(self._tile(epoch, at)[: row - at], len(self._sizes))
        turns: Array = epoch * self._sizes + self._counts(epoch, at) + inside
        return turns

    def _tile(self, epoch: int, at: int) -> Array:
        counts = self._counts(epoch, min(at + _TILE, self._schedule.n)) - self._counts(epoch, at)
        tile = small_ints(len(counts)).repeat(counts)
        if self._seed is None:
            return tile
        return tile[permutation(len(tile), "tile", self._seed, epoch, at)]

    def _counts(self, epoch: int, rows: int) -> Array:
        """Of an epoch's first rows, each member takes its share of what the earlier ones left."""
        if self._seed is None:
            return np.diff(np.minimum(self._edges, rows))
        counts, chance = [], digest("spread", self._seed, epoch)
        for start, stop in pairwise(self._edges.tolist()):
            left = self._schedule.n - start
            counts.append((rows * (stop - start) + chance % left) // left)
            rows -= counts[-1]
        return np.array(counts)


def small_ints(n: int) -> Array:
    """`range(n)` in the shortest dtype, which sorts by radix."""
    return np.arange(n, dtype=np.min_scalar_type(n))


def member_of(rows: Array, edges: Array) -> Array:
    members = np.zeros(len(rows), np.min_scalar_type(len(edges) - 1))
    for edge in edges[1:-1].tolist():
        members += rows >= edge
    return members


def counts_of(members: Array, n: int) -> Array:
    """How many rows each of `n` members gives. `np.bincount` would first widen them all."""
    return np.array([np.count_nonzero(members == member) for member in range(n)])


def permutations(count: int, n: int, *key: int | str) -> Array:
    """`count` random orders of `range(n)`, one in each row."""
    drawn = permutation(count * n, *key).reshape(count, n)
    return drawn.argsort(1) if count > 1 else drawn


def go_round(turns: Array, n: int, seed: int | None, member: int) -> Array:
    """The item at each of these ascending turns. Every round holds all `n` in a new order."""
    if seed is None or not len(turns):
        return turns % n
    rounds = max(1, _ROUNDS_AT_ONCE // n)
    size = rounds * n
    groups = range(turns[0] // size, turns[-1] // size + 1)
    run = np.concatenate([permutations(rounds, n, "round", seed, member, at) for at in groups])
    items: Array = run.take(turns - groups.start * size)
    return items
