"""Where one pass stands in a stream: an epoch, and a row of its order."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.rows import Rows
from tffeed.encode.encoder import Encoder
from tffeed.order.random import permutation
from tffeed.stores.stream.cursor import Cursor
from tffeed.stores.stream.sieve import Sieve, Sifter
from tffeed.stores.stream.tap import Tap

_READ_AHEAD_BYTES = 8 << 20
_READ_AHEAD_ROWS = 32_768  # Until they are encoded, rows of Python objects are far larger.


class Pacing(NamedTuple):
    stride: int  # The rows in a step.
    row_bytes: int
    seed: int | None  # None keeps the given order.
    buffer: int  # The rows that are mixed at once.
    look: bool  # Whether the pass must use up no row.
    sieves: Sequence[Sieve] = ()  # Which rows it is to have, if not all.


class Place:
    """In a stream that is opened anew for each epoch."""

    cursor: Cursor

    def __init__(self, tap: Tap, encoder: Encoder, n_samples: int | None, pacing: Pacing) -> None:
        self._tap, self._encoder, self._n_samples, self._pacing = tap, encoder, n_samples, pacing
        self._epoch: int | None = None
        self._row = 0

    def seek(self, epoch: int, row: int, replays: bool = False) -> Generator[None, None, None]:
        """Move forward. A pass that `replays` counts on finding each row where it was before."""
        stride, row_bytes, seed, buffer, *_ = self._pacing
        if epoch != self._epoch:
            self.cursor, self._epoch, self._row = self._next_cursor(replays), epoch, 0
            mixer = None if seed is None else partial(_mixed, seed, epoch)
            self.cursor.arrange(mixer, buffer, stride)
            ahead = min(_READ_AHEAD_ROWS, _READ_AHEAD_BYTES // row_bytes)
            self.cursor.reader.start(stride, max(ahead, 2 * stride))
        while skip := row - self._row:
            yield from self.cursor.fill(min(skip, stride))
            self.take(min(skip, self.cursor.available))

    def take(self, count: int) -> Rows:
        self._row += count
        return self.cursor.pop(count)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Surrounds each use."""
        yield

    def close(self) -> None:
        if self._epoch is not None:
            self.cursor.reader.close()

    def _next_cursor(self, replays: bool) -> Cursor:
        self.close()
        sifter = Sifter.of(self._pacing.sieves, self._tap.peek()[0].layout)
        cursor = Cursor(self._tap.reader(), self._encoder, self._n_samples, sifter)
        if replays:
            cursor.expect(self._tap.first_columns(cursor.addresses))
        return cursor


class OnlyPlace(Place):
    """In a one-shot stream, where each pass goes on from the last, and takes it over."""

    def __init__(self, tap: Tap, encoder: Encoder, n_samples: int | None, pacing: Pacing) -> None:
        super().__init__(tap, encoder, n_samples, pacing)
        self._token, self._lent = object(), list[Rows]()
        if not pacing.look:
            tap.owner = self._token

    def take(self, count: int) -> Rows:
        rows = super().take(count)
        if not self._pacing.look:
            return rows
        self._lent.append(rows)
        return rows.cycled(count)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._tap.lock:
            if not (self._pacing.look or self._tap.owner is self._token):
                raise RuntimeError(
                    "A newer pass took over this one-shot stream, so this one cannot go on. For "
                    "passes side by side, pass a function or use feeder.cache()."
                )
            yield

    def close(self) -> None:
        if sys.is_finalizing():  # A thread may have ended with the lock held.
            return
        with (tap := self._tap).lock:
            for rows in reversed(self._lent):
                self.cursor.restore(rows)
            if tap.owner in (self._token, None) and tap.cursor:
                tap.owner = None
                tap.cursor.reader.stop()

    def _next_cursor(self, replays: bool) -> Cursor:
        tap = self._tap
        if tap.loss:
            raise DataError(tap.loss)
        tap.cursor = tap.cursor or Cursor(tap.reader(), self._encoder, self._n_samples, Sifter())
        if repr(tap.cursor.encoder.fields) != repr(self._encoder.fields):
            raise ValueError(
                "This one-shot stream has rows waiting that were encoded under other options. "
                "Set the options before the first pass, or pass a function."
            )
        return tap.cursor


def _mixed(seed: int, epoch: int, size: int, first_row: int) -> Array:
    return permutation(size, "stream", seed, epoch, first_row)
