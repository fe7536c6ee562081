"""Shared memory that a worker process writes its results into. A pipe is slower than one thread."""

import io
import math
import os
import pickle
import shutil
from contextlib import suppress
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from tffeed.core.keys import Array

_FOLDER = "/dev/shm"  # Where Linux keeps it. Elsewhere it is ordinary memory.
_MOST_OF_FREE = 0.2  # Others need it too.
_ALIGNMENT = 64
_HEADER = 64  # It holds the row being read.
_SMALLEST_ARRAY = 1 << 10  # Smaller ones are pickled faster than they are placed.

IDLE = -1


class _Segment(SharedMemory):
    @property
    def __array_interface__(self) -> dict[str, Any]:
        """Arrays made this way keep it open, and it closes with the last of them."""
        memory: Any = self.buf
        return np.frombuffer(memory, np.uint8).__array_interface__


class Arena:
    """Holds the results of one task at a time. What does not fit goes through the pipe."""

    def __init__(self, segment: SharedMemory | None) -> None:
        self._segment = segment
        self._bytes: Array = np.asarray(segment) if segment else np.zeros(_HEADER, np.uint8)
        self.at: Any = self._bytes[:8].data.cast("q")
        self.name, self.size = segment.name if segment else None, len(self._bytes)
        self._used = _HEADER
        self._placed: dict[int, tuple[Array, int]] = {}
        self._wanted = 0

    @classmethod
    def create(cls, size: int, least: int) -> "Arena":
        """A smaller one if room is short, and an empty one if not even `least` is to be had."""
        try:
            if os.path.isdir(_FOLDER):
                size = min(size, int(shutil.disk_usage(_FOLDER).free * _MOST_OF_FREE))
            if size < least:
                return cls(None)
            segment = _Segment(create=True, size=size)
        except OSError:
            return cls(None)
        try:
            # Pages are otherwise claimed when written to, where a lack of them is a bus error.
            with suppress(FileNotFoundError), open(f"{_FOLDER}/{segment.name}", "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError:
            segment.unlink()
            return cls(None)
        return cls(segment)

    @classmethod
    def attach(cls, name: str | None) -> "Arena":
        try:
            return cls(_Segment(name) if name else None)
        except OSError:  # Something has cleaned the folder.
            return cls(None)

    def remove(self) -> None:
        if self._segment:
            with suppress(FileNotFoundError):
                self._segment.unlink()

    def clear(self) -> None:
        self._used, self._placed, self._wanted = _HEADER, {}, _HEADER

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < _SMALLEST_ARRAY or (start := self._claim(nbytes)) is None:
            return np.empty(shape, dtype)
        array: Array = np.ndarray(shape, dtype, self._bytes, start)
        self._placed[id(array)] = array, start
        return array

    def _claim(self, nbytes: int) -> int | None:
        start, room = self._used, -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        self._wanted += room
        if start + room > self.size:
            return None
        self._used += room
        return start

    def pack(self, value: Any) -> tuple[bytes | slice, int]:
        """A message for `unpack`, and the size of an arena that would have held it all."""
        file = io.BytesIO()
        _Pickler(file, self._placed).dump(value)
        if (start := self._claim(file.tell())) is None:
            return file.getvalue(), self._wanted
        where = slice(start, start + file.tell())
        self._bytes[where] = np.frombuffer(file.getbuffer(), np.uint8)
        return where, self._wanted

    def unpack(self, message: bytes | slice) -> Any:
        """Its arrays are valid until the next task."""
        pickled = message if isinstance(message, bytes) else self._bytes[message].tobytes()
        return _Unpickler(io.BytesIO(pickled), self._bytes).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, placed: dict[int, tuple[Array, int]]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._placed = placed

    def persistent_id(self, part: Any) -> Any:
        found = self._placed.get(id(part))
        return found and (part.shape, part.dtype, found[1])


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, memory: Array) -> None:
        super().__init__(file)
        self._memory = memory

    def persistent_load(self, place: Any) -> Array:
        shape, dtype, start = place
        return np.ndarray(shape, dtype, self._memory, start)
