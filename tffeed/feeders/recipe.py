"""Everything that decides a feeder's batches, joined into the parts of a pass."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tffeed.encode.encoder import Rows
from tffeed.encode.schema import Field
from tffeed.feeders.data import Data
from tffeed.feeders.mixing import check_mixing
from tffeed.lazy import lazy
from tffeed.options import LastBatch, Options, StreamOptions
from tffeed.order.sampling import EpochOrder, plain
from tffeed.order.schedule import Schedule, Shard
from tffeed.order.segments import ExactOrder, MixedOrder, Order, SequentialOrder
from tffeed.order.views import View
from tffeed.progress import progress
from tffeed.run.feed import Make, Pass, T, ready
from tffeed.run.sizing import BlockSizes
from tffeed.run.streams import StreamPass
from tffeed.run.tables import TablePass
from tffeed.run.tap import Tap
from tffeed.structure import Array, Path
from tffeed.tables.chunked import ChunkedTable

_INDEX_BYTES = 16  # What each row in a buffer costs beside its data.
_CHUNKS_PER_READER = 4  # In a segment that is not mixed: enough to keep all readers busy.
_SCAN_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Recipe:
    data: Data
    options: Options
    part: View | None = None  # None stands for all rows, whose number may not be known yet.
    shard: Shard = field(default_factory=Shard)
    windowing: tuple[Any, ...] | None = None  # The arguments of `windows`, for `with_data`.

    @lazy
    def view(self) -> View:
        if self.part is not None:
            return self.part
        table = self.data.table
        return View(range(table.n_rows), spacing=table.spacing)

    @property
    def n_items(self) -> int | None:
        """The rows or windows of an epoch, before sharding."""
        return self.options.n_samples if isinstance(self.options, StreamOptions) else len(self.view)

    @lazy
    def fields(self) -> Mapping[Path, Field]:
        """The data's fields, with the axes that windows add."""
        if self.part is None or (window := self.part.window) is None:
            return self.data.fields
        return {
            path: replace(own, shape=window.axes(path[0]) + own.shape)
            for path, own in self.data.fields.items()
        }

    @property
    def labels(self) -> list[Field]:
        return [field for field in self.fields.values() if field.path[0] == "y"]

    @property
    def positions(self) -> Array:
        """Where each item stands in the data first given."""
        rows, positions = self.view.first_rows(), self.data.table.positions
        return rows if positions is None else positions[rows]

    @property
    def batch_size(self) -> int | None:
        """None only for a stream of ready-made batches."""
        if self.options.batch_size or self.data.is_stream:
            return self.options.batch_size
        return -(-len(self.view) // self.shard.workers)

    def schedule(self, last_batch: LastBatch) -> Schedule | None:
        n, batch_size = self.n_items, self.batch_size
        return Schedule(n, batch_size, last_batch, self.shard) if n and batch_size else None

    def item_bytes(self, paths: Iterable[Path]) -> int:
        window = self.part.window if self.part is not None else None
        return _INDEX_BYTES + sum(
            self.data.row_bytes(path) * (math.prod(window.axes(path[0])) if window else 1)
            for path in paths
        )

    def run(
        self,
        paths: Sequence[Path],
        make: Make[T],
        sizes: BlockSizes,
        *,
        last_batch: LastBatch = "keep",
        seed: int | None = None,
        items: EpochOrder | None = None,
        epochs: Iterable[int] = (0,),
        step: int = 0,
        look: bool = False,
    ) -> Pass[T]:
        """A pass, shuffled if it has a `seed`. `items` replaces the order of a table in memory."""
        source = self.data.source
        if isinstance(source, Tap):
            row_bytes = self.item_bytes(self.fields)
            return StreamPass(
                source,
                self.data.encoder,
                self.n_items,
                self.batch_size,
                last_batch,
                self.shard,
                seed,
                self.options.buffer_rows(row_bytes),
                row_bytes,
                sizes,
            ).run(epochs, step, make, look)
        schedule, table = self.schedule(last_batch), self.data.table
        assert schedule is not None
        self.data.check_unchanged()
        if isinstance(table, ChunkedTable) and (
            step or last_batch == "roll_over" or self.shard.workers > 1 or not self.view.whole
        ):
            table = replace(table, fixed="all" if self.view.window else "cut")
        order: Order = (
            self._chunk_order(table, schedule, seed)
            if isinstance(table, ChunkedTable)
            else ExactOrder(schedule, items or plain(schedule.n, seed))
        )
        return TablePass(table, self.view, order, schedule, paths, sizes).run(epochs, step, make)

    def scan(self, paths: Sequence[Path], title: str) -> Iterator[Rows]:
        """The encoded rows of all workers, in order, a few megabytes at a time."""
        row_bytes = self.item_bytes(paths)
        options = self.options
        if self.batch_size and not self.data.is_stream:
            options = replace(options, batch_size=max(1, _SCAN_BYTES // row_bytes))
        whole = replace(self, options=options, shard=Shard())
        blocks = whole.run(
            paths, lambda _, rows: rows, BlockSizes((whole.batch_size or 1) * row_bytes)
        )
        with closing(ready(blocks)) as parts, progress(title, self.n_items, "rows") as bar:
            for rows in parts:
                yield rows
                bar.update(rows.size)

    @lazy
    def _by_chunk(self) -> Any:
        assert isinstance(self.data.table, ChunkedTable)
        return self.view.by_chunk(self.data.table.source.edges)

    @lazy
    def _buffer_items(self) -> int:
        buffer = self.options.buffer_rows(_INDEX_BYTES + sum(map(self.data.row_bytes, self.fields)))
        if window := self.view.window:  # A buffer holds the windows' rows, not the windows.
            buffer = max(1, buffer // min(window.span, -(-len(window.sequence) // len(self.view))))
        return buffer

    @lazy
    def _mixing_checked(self) -> None:
        assert isinstance(self.data.table, ChunkedTable)
        if "shuffle_buffer" not in self.options.given:
            check_mixing(self.data.table, self.view, self._buffer_items)

    def _chunk_order(self, table: ChunkedTable, schedule: Schedule, seed: int | None) -> Order:
        (edges, by_chunk), buffer = self._by_chunk, self._buffer_items
        if seed is not None:
            self._mixing_checked  # noqa: B018
            return MixedOrder(schedule, seed, edges, by_chunk, buffer)
        if not isinstance(by_chunk, range):  # Any stretch of items may touch every chunk.
            return SequentialOrder(schedule, np.arange(0, schedule.n, buffer))
        chunks = min(
            _CHUNKS_PER_READER * table.source.parallelism, buffer * (len(edges) - 1) // schedule.n
        )
        return SequentialOrder(schedule, np.unique(edges[:: max(1, chunks)]))
