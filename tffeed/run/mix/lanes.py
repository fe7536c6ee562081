"""One member's rows on their way into a mix, as many at a time as each block needs."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.core.lazy import lazy
from tffeed.core.rows import Rows
from tffeed.order.epochs import EpochCounter
from tffeed.run.blocks import FILLER, Part, Span, Supply
from tffeed.run.request import Request, Training
from tffeed.run.sizing import BlockSizes
from tffeed.run.supplying import InnerRequest, MakeSupply
from tffeed.run.workers import Workers
from tffeed.stores.base import Access

_PIECE_BYTES = 4 << 20  # A piece is still in the CPU's cache when it is copied into its block.
_MOST_PIECES = 16  # For one block. A slow source gives small ones, and so gets small blocks.


@dataclass(frozen=True)
class _PieceSizes(BlockSizes):
    lacking: Callable[[], int]  # For the block at hand, which then shares no piece with the next.

    def limits(self) -> Iterator[int]:
        while True:
            yield max(1, min(self.lacking(), _PIECE_BYTES // self.batch_bytes))


@dataclass(frozen=True, eq=False)
class _LaneRequest(InnerRequest):
    by_place: bool = False  # Whether the mix counts on each row being where it was before.
    may_fill: bool = False
    lacking: Callable[[], int] = int

    @property
    def on_error(self) -> Literal["raise", "fill", "omit"]:
        """A row that is skipped keeps its place, or the lane would lose count."""
        return "fill" if self.may_fill and self.skips else "raise"

    @property
    def sharded(self) -> bool:
        return self.by_place

    @lazy
    def sizes(self) -> BlockSizes:
        return _PieceSizes(self.recipe.item_bytes(self.only), self.lacking)


class _Piece:
    """Rows that are fetched once, for the blocks that share them."""

    def __init__(self, part: Part) -> None:
        self.size, self._fetch, self._lock = part.cut.batches, part.fetch, threading.Lock()
        self._fetched: Future[Rows] | None = None
        self._left = self.size

    def rows(self, start: int, stop: int) -> Rows:
        with self._lock:
            # As a future, so that both blocks get the same error.
            fetched = self._fetched or Workers(0).submit(self._fetch)
            self._left -= stop - start
            self._fetched = fetched if self._left else None
        rows = fetched.result()
        return rows if stop - start == self.size else rows.take(slice(start, stop))


class Cutting(NamedTuple):
    """Some rows of a piece, and the member's items that they are, if those are known."""

    piece: _Piece
    start: int
    stop: int
    items: Array | None


class Lane:
    def __init__(self, mix: Request, number: int, make_supply: MakeSupply) -> None:
        self._mix, self._number, self._make_supply = mix, number, make_supply
        self.member = mix.recipe.store.members[number]
        self.any_row = self.member.store.access == Access.ANY_ROW
        self._supply: Supply | None = None
        self._parts: Generator[Part | None, None, None] | None = None
        self._spans: Iterable[Span] = ()
        self._orders: dict[int, Array] = {}
        self._items: Array | None = None
        self._pieces: deque[_Piece] = deque()
        self._used = self._wanted = self.available = 0

    def close(self) -> None:
        if self._parts:
            self._parts.close()
        if self._supply:
            self._supply.close()

    def follow(self, stretches: Iterable[range]) -> None:
        """For the whole pass, take these turns of the member's own run."""
        schedule = self.member.schedule("keep")
        assert schedule is not None
        taken = (stretch for stretch in stretches if stretch)
        self._spans = (
            Span(*own) for each in taken for own in schedule.spans(each.start, each.stop)
        )

    def pick(self, epoch: int, items: Array, start: int, stop: int) -> None:
        """Next, take `items[start:stop]`."""
        worker, workers = self._mix.recipe.shard
        epoch = epoch * workers + worker  # So that no two workers read with the same chance.
        self._orders[epoch], self._items = items, items[start:]
        self._spans, self._parts = [Span(epoch, start, stop)], None

    def reach(self, least: int, wanted: int) -> Generator[None, None, None]:
        """Make `wanted` rows available, or at least `least` if they come slowly."""
        pulls, self._wanted = 0, wanted
        while self.available < (least if pulls >= _MOST_PIECES else wanted):
            with self._named():
                self._supply = self._supply or self._make_supply(self._request())
                self._parts = self._parts or self._supply.parts(self._spans)
                part = next(self._parts)
            if part:
                self._pieces.append(_Piece(part))
                self.available += part.cut.batches
                pulls += 1
            elif self.available < least:
                yield None
            else:
                return

    def take(self, count: int) -> list[Cutting]:
        cuttings = []
        self.available -= count
        while count:
            piece, start, items = self._pieces[0], self._used, self._items
            size = min(count, piece.size - start)
            if items is not None:
                items, self._items = items[:size], items[size:]
            cuttings.append(Cutting(piece, start, start + size, items))
            count, self._used = count - size, (start + size) % piece.size
            if not self._used:
                self._pieces.popleft()
        return cuttings

    def rows(self, cutting: Cutting) -> Rows:
        """With the member's items for positions."""
        with self._named():
            columns, positions = cutting.piece.rows(cutting.start, cutting.stop)
        if (items := cutting.items) is None:
            return Rows(columns, self._items_at(positions))
        if FILLER in columns and (filler := columns[FILLER].values).any():
            items = np.where(filler, self._items_at(positions), items)
        return Rows(columns, items)

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Its errors count rows in its own data."""
        try:
            yield
        except DataError as error:
            raise DataError(f"In feeders[{self._number}]: {error}") from error.__cause__

    def _items_at(self, positions: Array) -> Array:
        member = self.member
        if member.part is None and member.store.positions is None:
            return positions
        order, ordered = self._sorted_positions
        items: Array = order[ordered.searchsorted(positions)]
        return items

    @lazy
    def _sorted_positions(self) -> tuple[Array, Array]:
        positions = self.member.positions
        order = np.argsort(positions, kind="stable")
        return order, positions[order]

    def _request(self) -> Request:
        mix, member = self._mix, self.member
        assert mix.schedule is not None
        training = Training(EpochCounter(), {}, None) if mix.training else None
        if self.any_row:  # No epoch of the mix takes more than all its rows from one member.
            training = Training(EpochCounter(), {}, self._orders.pop, mix.schedule.n)
        paths = [path for path in mix.paths if path in member.fields]
        by_place = mix.sharded or mix.policy == "roll_over" or mix.shares is not None
        return _LaneRequest(
            member,
            mix.mode,
            training,
            pace=mix.rows,
            only=paths,
            by_place=by_place,
            may_fill=mix.on_error != "raise",
            lacking=lambda: self._wanted - self.available,
        )
