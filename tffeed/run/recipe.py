"""What a feeder is: a store, its options, and the part of its rows that the feeder serves."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tffeed.core.arguments import require_shared, whole
from tffeed.core.keys import Array, KeyPath, Spacing
from tffeed.core.lazy import lazy
from tffeed.core.options import ANY_ROW, LastBatch, Options
from tffeed.core.signatures import sampler_arguments
from tffeed.encode.codecs import Codec, Label, labels_of
from tffeed.encode.codecs.unprepared import NOT_LEARNT
from tffeed.encode.schema import Schema
from tffeed.order.mix.shares import Shares
from tffeed.order.samplers.drawn import Drawn
from tffeed.order.schedule import Schedule, Shard
from tffeed.order.segments import Items
from tffeed.order.views import View, Window
from tffeed.run.windowing import Source, Windowing, sources_of
from tffeed.stores.base import Access, Store
from tffeed.stores.stream.sieve import Sieve

_INDEX_BYTES = 16  # What each row in a buffer costs beside its data.


@dataclass(frozen=True, eq=False)
class Recipe:
    store: Store
    options: Options
    part: View | None = None  # None stands for all rows, whose number may not be known yet.
    shard: Shard = field(default_factory=Shard)
    windowing: Windowing | None = None
    sieves: tuple[Sieve, ...] = ()  # What stands for `part` on a stream.
    shares: Shares | None = None  # The weights of a mix, which its parts and its cache keep.

    def __post_init__(self) -> None:
        """Refuse what the store cannot do. This reads none of the data."""
        options = self.options
        for name in options.in_use(ANY_ROW):
            self.store.require(Access.ANY_ROW, name)
            if self.shares:
                raise ValueError(
                    f"{name} would undo the shares that weights give each batch. Keep one of them."
                )
        if self.shard.workers > 1 and (options.shuffle or self.drawn or self.part is not None):
            require_shared(options.seed)
        if self.window and self.store.reading([own.path for own in self.sources.values()]):
            raise ValueError(
                "windows would read each row many times. Use feeder.cache().windows()."
            )
        if self.by_position:
            return
        if options.counts_classes:
            raise ValueError(
                'class_weight="balanced" must count the labels before the first batch, which a '
                "stream cannot do. Pass the weights, or set it with with_options on feeder.cache()."
            )
        if options.batch_size is None and (options.shuffle or options.last_batch != "keep"):
            raise ValueError(
                "With batch_size=None the stream's own batches are passed on, so shuffle and "
                "last_batch have nothing to act on. Pass chunked=True and a batch_size."
            )
        if options.last_batch == "roll_over":
            self.require_steps("roll_over")
        if self.shard.workers > 1:
            self.require_steps("shard")

    def require_steps(self, name: str) -> None:
        """For what must find a given step of a given epoch."""
        self.store.require(Access.AGAIN, name)
        if not (self.by_position or (self.n_items and self.batch_size)):
            raise ValueError(
                f"{name} needs to know the steps in an epoch. Give the stream n_samples and a "
                "batch_size, or use feeder.cache()."
            )

    def require_items(self) -> None:
        if self.window and not self.n_items:
            raise ValueError(
                f"A window spans {self.window.span} rows, and no series here is that long. Pass "
                "more rows, or forecast from these with latest()."
            )

    @property
    def must_learn(self) -> bool:
        return any(field.must_learn for field in self.store.fields.values())

    def require_learnt(self) -> None:
        if self.must_learn:
            raise ValueError(NOT_LEARNT)

    def require_index(self, name: str) -> None:
        """For what gives the rows other positions."""
        if self.options.sampler and "index" not in sampler_arguments(self.options.sampler):
            raise ValueError(
                f"{name} gives the rows new positions, which sampler cannot know. Let it take "
                "index, or set it afterwards with with_options."
            )

    def sharded(self, index: int, count: int) -> "Recipe":
        index = whole("index", index, 0, whole("count", count, 1) - 1)
        worker, workers = self.shard
        return replace(self, shard=Shard(worker * count + index, workers * count))

    @property
    def by_position(self) -> bool:
        """Whether its rows can be picked by number, which is what a `view` does."""
        return self.store.access >= Access.BY_CHUNK

    @lazy
    def view(self) -> View:
        if self.part is not None:
            return self.part
        return View(range(self.store.n_rows or 0), spacing=self.store.spacing)

    @property
    def spacing(self) -> Spacing:
        if not self.sieves:
            return self.store.spacing if self.part is None else self.part.spacing
        return "holes" if any(own.groups is None for own in self.sieves) else "holes between groups"

    @lazy
    def by_chunk(self) -> tuple[Array, Items]:
        return self.view.by_chunk(self.store.edges)

    @property
    def window(self) -> Window | None:
        return None if self.part is None else self.part.window

    @property
    def n_items(self) -> int | None:
        """The rows or windows of an epoch, before sharding."""
        return self.store.n_rows if self.part is None else len(self.part)

    @lazy
    def sources(self) -> Mapping[KeyPath, Source]:
        """Which of the store's fields each of this recipe's shows."""
        return sources_of(self.store.fields, self.windowing.future if self.windowing else ())

    @lazy
    def fields(self) -> Mapping[KeyPath, Codec]:
        """The store's fields, with the axes that windows add."""
        if (window := self.window) is None:
            return self.store.fields
        return {
            path: replace(own.field, shape=window.axes(own.steps) + own.field.shape)
            for path, own in self.sources.items()
        }

    @lazy
    def padded_fields(self) -> Mapping[KeyPath, Codec]:
        """`fields`, with what their padding takes from the options and from this data."""
        fields, default = dict(self.fields), "rounded" if self.options.bucket else "longest"
        for path, own in self.fields.items():
            if own.ragged and (own.pad_length or default) == "rounded":
                fields[path] = replace(
                    own, pad_length="rounded", pad_limit=self.store.longest(path)
                )
        return fields

    @property
    def labels(self) -> list[Label]:
        return labels_of(self.fields.values())

    @property
    def schema(self) -> Schema:
        """With this recipe's `fields`, and the labels also where only the encoding has them."""
        schema, axes = self.store.schema, np.shape(self.windowing.horizon) if self.windowing else ()
        absent = [own for own in schema.of_role("y") if own.path not in self.fields]
        labels = [replace(own, shape=axes + own.shape) for own in absent]
        return replace(schema, fields=(*self.fields.values(), *labels))

    @property
    def schema_of_rows(self) -> Schema:
        """For a store that holds each window as one row."""
        return replace(self.schema, fields=tuple(f.without_columns() for f in self.schema.fields))

    @property
    def positions(self) -> Array:
        """Where each item stands in the data first given."""
        rows, positions = self.view.first_rows(), self.store.positions
        return rows if positions is None else positions[rows]

    @property
    def holders(self) -> list["Recipe"]:
        """Those that hold its rows: the members of a mix, or itself."""
        return [own for member in self.store.members for own in member.holders] or [self]

    @property
    def errors(self) -> dict[int, str]:
        """Those of its own rows that have been skipped."""
        errors = dict(sorted((self.store.errors or {}).copy().items()))
        if self.part is None or not errors:
            return errors
        return {row: errors[row] for row in np.intersect1d(list(errors), self.positions).tolist()}

    @property
    def seed(self) -> int | None:
        """What a training epoch is shuffled by, if it is."""
        return self.options.seed if self.options.shuffle else None

    @property
    def batch_size(self) -> int | None:
        """None only for a stream of ready-made batches."""
        if self.options.batch_size or not self.by_position:
            return self.options.batch_size
        return -(-len(self.view) // self.shard.workers)

    @property
    def buffer_rows(self) -> int:
        return self.options.buffer_rows(
            _INDEX_BYTES + sum(map(self.store.row_bytes, self.store.fields))
        )

    @lazy
    def buffer_items(self) -> int:
        if (window := self.window) is None:
            return self.buffer_rows
        # A buffer holds the windows' rows, not the windows.
        rows_each = min(window.span, -(-len(window.series.rows) // len(self.view)))
        return max(1, self.buffer_rows // rows_each)

    @lazy
    def drawn(self) -> Drawn | None:
        sampler = self.options.sampler
        return None if sampler is None else Drawn(sampler, self.positions, self.options.seed)

    @lazy
    def items_by_member(self) -> list[Array]:
        assert self.shares is not None
        return self.shares.items(self.positions)

    @property
    def n_trained(self) -> int | None:
        """The rows or windows of a training epoch, before sharding."""
        return self.drawn.length if self.drawn else self.n_items

    def schedule(self, last_batch: LastBatch, training: bool = False) -> Schedule | None:
        n, batch_size = self.n_trained if training else self.n_items, self.batch_size
        return Schedule(n, batch_size, last_batch, self.shard) if n and batch_size else None

    @property
    def n_samples(self) -> int | None:
        """The rows that "eval" gives this worker."""
        if self.shard.workers == 1:
            return self.n_items
        schedule = self.schedule("pad" if self.batch_size == 1 else "keep")
        return schedule.rows_before(schedule.steps) if schedule else None

    @property
    def steps(self) -> int | None:
        """The batches in a training epoch, if that is known."""
        if schedule := self.schedule(self.options.last_batch, training=True):
            return schedule.steps
        return None if self.batch_size or self.sieves else self.store.n_batches

    def item_bytes(self, paths: Iterable[KeyPath]) -> int:
        window = self.window
        return _INDEX_BYTES + sum(
            self.store.row_bytes(own.path) * (math.prod(window.axes(own.steps)) if window else 1)
            for own in map(self.sources.__getitem__, paths)
        )
