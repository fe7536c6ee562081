"""The first look at a stream, which it is planned from, and the state that its feeders share.

A source that can be opened again is then closed. Any other keeps that batch for its first pass.
"""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address
from tffeed.stores.stream.cursor import Cursor
from tffeed.stores.stream.items import Packer, Parcel
from tffeed.stores.stream.reader import Reader
from tffeed.stores.stream.stream import Stream


class Tap:
    def __init__(self, stream: Stream, first_batch: int) -> None:
        self.stream, self._first_batch = stream, first_batch
        self._first: tuple[Packer, Parcel] | None = None
        self._parked: Reader | None = None
        self.lock = threading.RLock()
        # Only for a one-shot stream: its one cursor, and the pass that may use it.
        self.cursor: Cursor | None = None
        self.owner: object = None
        self.loss: str | None = None

    @property
    def handed_over(self) -> int:
        return self.cursor.handed_over if self.cursor else 0

    def reader(self) -> Reader:
        """A reader at the stream's first row."""
        packer, _ = self.peek()
        with self.lock:
            parked, self._parked = self._parked, None
        return parked or Reader(self.stream, packer)

    def first_columns(self, addresses: Sequence[Address]) -> dict[Address, Column]:
        packer, parcel = self.peek()
        return packer.unpack([parcel], addresses)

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

    def peek(self) -> tuple[Packer, Parcel]:
        with self.lock:
            if self._first:
                return self._first
            if self._parked is None:
                self._parked = Reader(self.stream, None)
                weakref.finalize(self, self._parked.stop).atexit = False
            reader = self._parked
            reader.start(self._first_batch, capacity=1)
            try:
                parcels = reader.collect(None, remove=False)
                if not parcels or reader.packer is None:
                    raise DataError(
                        "The stream is empty: it gave no rows. If it is an iterator, something "
                        "may have used it up; pass a function that returns a new one."
                    )
            except Exception:
                if not self.stream.one_shot:
                    self._parked = None  # The next attempt opens the source anew.
                raise
            if self.stream.one_shot:
                reader.close(patience=None)
            elif not self.stream.drains:
                reader.close(patience=None)
                self._parked = None
            self._first = reader.packer, parcels[0]
            return self._first
