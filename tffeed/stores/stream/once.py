"""A one-shot stream, in which each pass goes on from the last, and takes it over."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from tffeed.core.errors import DataError
from tffeed.core.rows import Rows
from tffeed.encode.encoder import Encoder
from tffeed.stores.stream.cursor import Cursor
from tffeed.stores.stream.place import Pacing, Place
from tffeed.stores.stream.tap import Tap

T = TypeVar("T")


class Remainder:
    """What is left of the stream. All its feeders share this."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.cursor: Cursor | None = None
        self.owner: object = None  # Stands for the pass that may use the cursor.
        self.loss: str | None = None

    @property
    def handed_over(self) -> int:
        return self.cursor.handed_over if self.cursor else 0

    def coming(self, most: int) -> Rows | None:
        with self.lock:
            if not ((cursor := self.cursor) and cursor.available):
                return None
            cursor.restore(rows := cursor.pop(min(most, cursor.available)))
            return rows

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If a call that takes every row fails, no later one may mistake the rest for the whole."""
        before = self.handed_over
        try:
            yield
        except BaseException as error:
            if lost := self.handed_over - before:
                self.loss = (
                    f"This one-shot stream lost {lost:,} rows to a call that failed ({error!r}). "
                    "Make a new iterator and a new feeder, or pass a function that returns one."
                )
            raise


class OneShotPlace(Place):
    def __init__(
        self, rest: Remainder, tap: Tap, encoder: Encoder, n_samples: int | None, pacing: Pacing
    ) -> None:
        super().__init__(tap, encoder, n_samples, pacing)
        self._rest, self._token, self._lent = rest, object(), list[Rows]()
        if not pacing.look:
            rest.owner = self._token

    def take(self, count: int) -> Rows:
        rows = super().take(count)
        if not self._pacing.look:
            return rows
        self._lent.append(rows)
        return rows.cycled(count)  # A copy, which the pass may change.

    def guarded(self, steps: Iterator[T]) -> Iterator[T]:
        while True:
            with self._rest.lock:
                if not (self._pacing.look or self._rest.owner is self._token):
                    raise RuntimeError(
                        "A newer pass took over this one-shot stream, so this one cannot go on. "
                        "For passes side by side, pass a function or use feeder.cache()."
                    )
                try:
                    step = next(steps)
                except StopIteration:
                    return
            yield step

    def close(self) -> None:
        if sys.is_finalizing():  # A thread may have ended with the lock held.
            return
        with (rest := self._rest).lock:
            for rows in reversed(self._lent):
                self._cursor.restore(rows)
            if rest.owner in (self._token, None) and rest.cursor:
                rest.owner = None
                rest.cursor.reader.stop()

    def _next_cursor(self, replays: bool) -> Cursor:
        rest = self._rest
        if rest.loss:
            raise DataError(rest.loss)
        rest.cursor = rest.cursor or self._new_cursor()
        if repr(rest.cursor.encoder.fields) != repr(self._encoder.fields):
            raise ValueError(
                "This one-shot stream has rows waiting that were encoded under other options. "
                "Set the options before the first pass, or pass a function."
            )
        return rest.cursor
