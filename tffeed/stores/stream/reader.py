"""The thread that opens a stream, reads it a bounded way ahead, and closes it."""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from tffeed.stores.stream.items import Packer, Parcel
from tffeed.stores.stream.rows import make_packer
from tffeed.stores.stream.stream import Stream

_PATIENCE_SECONDS = 1  # For a source that is in the middle of an item.


class Reader:
    """Hands over each batch's worth of rows as soon as it has them.

    Without a `packer` it is the first look at the stream, and makes one from the first item.
    """

    def __init__(self, stream: Stream, packer: Packer | None) -> None:
        self._stream, self.packer = stream, packer
        self._thread: threading.Thread | None = None
        self._changed = threading.Condition()
        self._parcels: deque[Parcel] = deque()
        self._queued = self._rows = 0
        self._step = self._capacity = 1
        self._halt: list[bool] = []
        self._wanted = self._running = self._ended = False
        self._error: BaseException | None = None

    def start(self, step: int, capacity: int) -> None:
        """Read `step` rows at a time, while fewer than `capacity` wait to be collected."""
        with self._changed:
            self._step, self._capacity, self._wanted = step, capacity, True
            self._changed.notify_all()
            if self._lost_in_fork or not (self._running or self._ended):
                self._running = True
                self._thread = threading.Thread(target=self._run, name="tffeed-reader", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """Read no further item. A one-shot stream can be started again, and loses none."""
        if sys.is_finalizing():
            return  # The interpreter has ended the thread, perhaps while it held the lock.
        with self._changed:
            self._wanted = False
            self._halt.append(True)
            self._changed.notify_all()

    def close(self, patience: float | None = _PATIENCE_SECONDS) -> None:
        """Stop, and wait until the source is let go: the next pass may use the same file."""
        self.stop()
        thread = self._thread
        if thread and thread is not threading.current_thread() and not sys.is_finalizing():
            thread.join(patience)

    @property
    def _lost_in_fork(self) -> bool:
        alive = self._thread is not None and self._thread.is_alive()
        return self._running and not (self._ended or alive)

    def collect(self, timeout: float | None, remove: bool = True) -> list[Parcel] | None:
        """All waiting parcels; None at the end. The source's error comes after its last rows."""
        with self._changed:
            if self._lost_in_fork:
                raise RuntimeError("This pass began before the process forked. Start a new one.")
            self._changed.wait_for(lambda: self._parcels or self._ended, timeout)
            parcels = list(self._parcels)
            if not parcels and self._ended:
                if self._error:
                    raise self._error
                return None
            if remove:
                self._parcels.clear()
                self._queued = 0
                self._changed.notify_all()
            return parcels

    def _run(self) -> None:
        try:
            with self._stream.open(is_epoch=self.packer is not None) as items:
                if not self._read(items):
                    return
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self, items: Iterator[Any]) -> bool:
        """True at the end of the stream, False once it is no longer wanted."""
        if self.packer is None:
            for first in items:
                self.packer = make_packer(self._stream, first)
                items = chain([first], items)
                break
            else:
                return True
        packer = self.packer
        while count := self._wait_for_room(packer):
            packed: list[Any] = []
            try:
                packer.pack(islice(items, count), self._halt, self._rows, packed)
            finally:
                self._publish(packer.parcel(self._rows, packed))
            if len(packed) < count * packer.width and not self._halt:
                return True
        return False

    def _wait_for_room(self, packer: Packer) -> int:
        """How many items to read next."""
        with self._changed:
            while self._wanted and self._queued >= self._capacity:
                self._changed.wait()
            if not self._wanted:
                self._running = False
                return 0
            self._halt = []
            return self._step - self._rows % self._step if packer.merges else 1

    def _publish(self, parcel: Parcel) -> None:
        if parcel.size:
            with self._changed:
                self._parcels.append(parcel)
                self._queued += parcel.size
                self._rows += parcel.size
                self._changed.notify_all()
