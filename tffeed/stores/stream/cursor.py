"""One reading of a stream: rows that are received, checked and mixed, but not yet handed over."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from itertools import islice, takewhile

import numpy as np

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, KeyPath
from tffeed.core.machine import POLL_SECONDS
from tffeed.core.rows import Rows, join
from tffeed.encode.encoder import Encoder
from tffeed.order.segments import Items, as_positions
from tffeed.stores.stream.items import Packer, Parcel
from tffeed.stores.stream.reader import Reader
from tffeed.stores.stream.sieve import Raw, Sifter

Mixer = Callable[[int, int], Array]  # The order of a buffer, from its size and its first row.

SPENT = (
    "The stream is spent: an iterator gives its rows only once. For several passes, pass a "
    "function that returns a new iterator each time, or use feeder.cache()."
)


class Cursor:
    def __init__(
        self, reader: Reader, encoder: Encoder, n_samples: int | None, sifter: Sifter
    ) -> None:
        self.reader, self.encoder = reader, encoder
        self._n_samples, self._sifter = n_samples, sifter
        fed = encoder.addresses(list(encoder.fields))
        self.addresses = list(dict.fromkeys(fed + sifter.addresses))
        self._first: dict[KeyPath, Column] = {}
        self._mixer: Mixer | None = None
        self._buffer = self._guard = 0
        # Rows wait in `_unmixed` for a full buffer, and then in `_ready` with their order.
        self._unmixed: list[Rows] = []
        self._ready: deque[tuple[Rows, Items]] = deque()
        self._n_unmixed = self._n_ready = 0
        self.handed_over = self._received = 0
        self._seen = 0  # Those received, and those of a split's other parts.
        self.ended = False
        self._error: BaseException | None = None

    def expect(self, raw: Raw) -> None:
        """The rows that the source must begin with."""
        self._first = self._encoded(raw, 0).columns

    def arrange(self, mixer: Mixer | None, buffer: int, guard: int) -> None:
        """Mix `buffer` rows at a time, and hold the last `guard` back until the count is sure."""
        if self._mixer and not mixer and self._ready:
            waiting = self.pop(self._n_ready)
            self.restore(waiting.take(np.argsort(waiting.positions)))
        self._mixer, self._buffer, self._guard = mixer, buffer, guard
        self._release()

    @property
    def available(self) -> int:
        # Keras never asks for the end, so a wrong n_samples must show before the last batch.
        if self.ended or self._n_samples is None:
            return self._n_ready
        unsure = self._received - self._n_unmixed - max(0, self._n_samples - self._guard)
        return self._n_ready - max(0, unsure)

    @property
    def next_item_size(self) -> int:
        return len(self._ready[0][1])

    def count_items_of(self, size: int) -> int:
        """How many of the next available items have that many rows."""
        sizes = (len(picks) for _, picks in islice(self._ready, self.available // size))
        return sum(1 for _ in takewhile(size.__eq__, sizes))

    def fill(self, wanted: int) -> Generator[None, None, int]:
        """Wait until `wanted` rows are available, or the stream has ended. Returns how many are."""
        if self._mixer and self._n_ready and self._n_ready + self._n_unmixed < 2 * self._buffer:
            self._receive(0)  # Fill the next buffer while this one is served.
        while (available := self.available) < wanted and not self.ended:
            if self._error:
                raise self._error
            self._receive(POLL_SECONDS)
            if self.available < wanted:
                yield None
        return available

    def pop(self, count: int) -> Rows:
        parts = []
        self._n_ready -= count
        self.handed_over += count
        while count:
            rows, picks = self._ready.popleft()
            if len(picks) > count:
                self._ready.appendleft((rows, picks[count:]))
                picks = picks[:count]
            parts.append(rows.take(as_positions(picks)))
            count -= len(picks)
        return join(parts)

    def restore(self, rows: Rows) -> None:
        self._ready.appendleft((rows, range(rows.size)))
        self._n_ready += rows.size
        self.handed_over -= rows.size

    def _receive(self, timeout: float) -> None:
        if self.ended or self._error:
            return
        try:
            parcels = self.reader.collect(timeout)
            if parcels is None:
                self._end()
            elif parcels:
                self._encode(parcels)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._error = error  # Raised once the rows before it are used up.
        self._release()

    def _encode(self, parcels: list[Parcel]) -> None:
        packer = self.reader.packer
        assert packer is not None
        if parcels[1:] and packer.merges:
            # After a fault, go one by one, so that timing does not decide which batches arrive.
            with suppress(DataError):
                self._accept(packer, parcels)
                return
        for parcel in parcels:
            self._accept(packer, [parcel])

    def _accept(self, packer: Packer, parcels: list[Parcel]) -> None:
        start, stop = parcels[0].start, parcels[-1].start + parcels[-1].size
        if start != self._seen:
            raise DataError(
                f"Rows {self._seen} to {start - 1} of this one-shot stream were lost when a "
                "pass was interrupted. Make a new iterator and a new feeder."
            )
        columns, _ = rows = self._encoded(packer.unpack(parcels, self.addresses), start)
        if self._n_samples is not None and self._received + rows.size > self._n_samples:
            raise self._miscount("more")
        shared = () if start else columns.keys() & self._first.keys()
        if not all(_begin_alike(columns[at], self._first[at]) for at in shared):
            raise DataError(
                "The stream began with other rows this time, so shards or a resumed pass would "
                "repeat some rows and miss others. Give the same rows each time, and leave "
                "chance to shuffle=True and augment; or use feeder.cache()."
            )
        self._unmixed += [rows] if rows.size else []
        self._n_unmixed += rows.size
        self._received, self._seen = self._received + rows.size, stop

    def _encoded(self, raw: Raw, start: int) -> Rows:
        raw, positions = self._sifter.sifted(raw, start)
        paths = list(self.encoder.fields) if len(positions) else []
        return Rows(self.encoder.encode_to_keep(paths, raw, positions), positions)

    def _end(self) -> None:
        if not self._seen:
            raise DataError(SPENT)
        if not self._received:
            raise DataError(
                f"None of the stream's {self._seen} rows fell into this part. Use fewer or larger "
                "parts. Equal rows, like the rows of a group, all go to the same one."
            )
        if self._n_samples not in (None, self._received):
            raise self._miscount(f"only {self._received}")
        self.ended = True

    def _miscount(self, found: str) -> DataError:
        return DataError(
            f"n_samples is {self._n_samples}, but the stream has {found} rows. "
            "Correct n_samples, or leave it out."
        )

    def _release(self) -> None:
        """Move rows on to `_ready`: all of them, or each buffer once it is full."""
        if self._mixer is None:
            self._ready.extend((rows, range(rows.size)) for rows in self._unmixed)
            self._n_ready += self._n_unmixed
            self._unmixed, self._n_unmixed = [], 0
        while self._mixer and self._n_unmixed >= (1 if self.ended else self._buffer):
            rows, size = join(self._unmixed), min(self._buffer, self._n_unmixed)
            self._unmixed = [rows.after(size)] if rows.size > size else []
            self._ready.append((rows, self._mixer(size, int(rows.positions[0]))))
            self._n_ready += size
            self._n_unmixed -= size


def _begin_alike(one: Column, other: Column) -> bool:
    shared = slice(0, min(len(one), len(other)))
    a, b = one.take(shared).array(), other.take(shared).array()
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())
