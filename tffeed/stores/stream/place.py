"""Where one pass stands in a stream: an epoch, and a row of its order."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.rows import Rows
from tffeed.encode.encoder import Encoder
from tffeed.order.random import permutation
from tffeed.stores.stream.cursor import SPENT, Cursor
from tffeed.stores.stream.sieve import Sieve, Sifter
from tffeed.stores.stream.tap import Tap

T = TypeVar("T")

_READ_AHEAD_BYTES = 8 << 20
_READ_AHEAD_ROWS = 32_768  # Until they are encoded, rows of Python objects are far larger.


class Pacing(NamedTuple):
    stride: int  # The rows in a step.
    row_bytes: int
    seed: int | None = None  # None keeps the given order.
    buffer: int = 0  # The rows that are mixed at once.
    look: bool = False  # Whether the pass must use up no row.
    sieves: Sequence[Sieve] = ()  # Which rows it is to have, if not all.


class Place:
    """In a stream that is opened anew for each epoch. Its generators yield while they wait."""

    _cursor: Cursor

    def __init__(self, tap: Tap, encoder: Encoder, n_samples: int | None, pacing: Pacing) -> None:
        self._tap, self._encoder, self._n_samples, self._pacing = tap, encoder, n_samples, pacing
        self._epoch: int | None = None
        self._row = 0

    def seek(self, epoch: int, row: int, replays: bool = False) -> Generator[None, None, None]:
        """Move forward. A pass that `replays` counts on finding each row where it was before."""
        if epoch != self._epoch:
            self._begin(epoch, replays)
        while skip := row - self._row:
            available = yield from self.wait_for(min(skip, self._pacing.stride))
            self.take(min(skip, available))

    def wait_for(self, count: int) -> Generator[None, None, int]:
        """Returns how many rows can be taken: at least `count`, unless the epoch ends first."""
        available = yield from self._cursor.fill(count)
        if not (available or self._row):
            raise DataError(SPENT)
        return available

    def wait_for_batches(self) -> Generator[None, None, tuple[int, int]]:
        """Returns how many ready-made batches of one size can be taken, and that size."""
        if not (yield from self.wait_for(1)):
            return 0, 0
        yield from self.wait_for(size := self._cursor.next_item_size)
        return self._cursor.count_items_of(size), size

    def take(self, count: int) -> Rows:
        self._row += count
        return self._cursor.pop(count)

    def first(self, most: int) -> Rows:
        """Up to that many rows from the start, for a caller that can wait."""
        deque(chain(self.seek(0, 0), self.wait_for(most)), 0)
        return self.take(min(most, self._cursor.available))

    def guarded(self, steps: Iterator[T]) -> Iterator[T]:
        """The same steps, none of which runs while another pass uses these rows."""
        return steps

    def close(self) -> None:
        if self._epoch is not None:
            self._cursor.reader.close()

    def _begin(self, epoch: int, replays: bool) -> None:
        stride, row_bytes, seed, buffer, *_ = self._pacing
        self._cursor, self._epoch, self._row = self._next_cursor(replays), epoch, 0
        mixer = None if seed is None else partial(_buffer_order, seed, epoch)
        self._cursor.arrange(mixer, buffer, stride)
        ahead = min(_READ_AHEAD_ROWS, _READ_AHEAD_BYTES // row_bytes)
        self._cursor.reader.start(stride, max(ahead, 2 * stride))

    def _next_cursor(self, replays: bool) -> Cursor:
        self.close()
        cursor = self._new_cursor()
        if replays:
            cursor.expect(self._tap.first_columns(cursor.addresses))
        return cursor

    def _new_cursor(self) -> Cursor:
        sifter = Sifter(self._pacing.sieves, self._tap.layout)
        return Cursor(self._tap.reader(), self._encoder, self._n_samples, sifter)


def _buffer_order(seed: int, epoch: int, size: int, first_row: int) -> Array:
    return permutation(size, "stream", seed, epoch, first_row)
