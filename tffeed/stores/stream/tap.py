"""The first look at a stream, which it is planned from, and the readers that come after it.

A source that can be opened again is then closed. Any other keeps that batch for its first pass.
"""

import threading
import weakref
from collections.abc import Sequence

from tffeed.convert.leaves import Layout
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address
from tffeed.stores.stream.items import Packer, Parcel
from tffeed.stores.stream.reader import Reader
from tffeed.stores.stream.stream import Stream


class Tap:
    def __init__(self, stream: Stream, first_batch: int) -> None:
        self.stream, self._first_batch = stream, first_batch
        self._first: tuple[Packer, Parcel] | None = None
        self._parked: Reader | None = None  # The look's own, while it holds rows for a pass.
        self._lock = threading.RLock()

    @property
    def layout(self) -> Layout:
        packer, _ = self._look()
        return packer.layout

    @property
    def first_size(self) -> int:
        _, parcel = self._look()
        return parcel.size

    def first_columns(self, addresses: Sequence[Address]) -> dict[Address, Column]:
        packer, parcel = self._look()
        return packer.unpack([parcel], addresses)

    def reader(self) -> Reader:
        """A reader at the stream's first row."""
        with self._lock:
            packer, _ = self._look()
            parked, self._parked = self._parked, None
        return parked or Reader(self.stream, packer)

    def _look(self) -> tuple[Packer, Parcel]:
        with self._lock:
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
