"""A feeder's data: its source and its encoding. Derived feeders share one."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path as FilePath
from typing import Any, Literal

from tffeed.encode.binding import split_weights
from tffeed.encode.encoder import Encoder
from tffeed.encode.plan import plan, refill
from tffeed.encode.schema import Field, Schema
from tffeed.lazy import lazy
from tffeed.options import ENCODING_OPTIONS, Options, StreamOptions
from tffeed.run.tap import Tap
from tffeed.sources.base import ChunkedSource, Source
from tffeed.sources.leaves import is_dask, is_stored
from tffeed.sources.memory import MemorySource, addressable, check_in_memory
from tffeed.sources.stored import StoredSource
from tffeed.sources.streams.stream import Stream, is_stream
from tffeed.sources.watch import Watch
from tffeed.structure import Path, describe, flatten_roles
from tffeed.tables.base import EncodedTable, Table
from tffeed.tables.chunked import ChunkedTable
from tffeed.tables.memory import MemoryTable

Kind = Literal["arrays", "stream", "dask"]


@dataclass(eq=False)
class Data:
    """Lazy sources are planned at the first call that needs to know what they hold."""

    source: Source | EncodedTable
    options: Options
    inherited: Schema | None = None
    watch: Watch | None = None

    @lazy
    def encoder(self) -> Encoder:
        assert isinstance(self.source, Source)
        return plan(self.source, self.options, self.inherited)

    @lazy
    def table(self) -> Table | ChunkedTable:
        if isinstance(self.source, MemorySource):
            return MemoryTable(self.source, self.encoder)
        if isinstance(self.source, ChunkedSource):
            return ChunkedTable(self.source, self.encoder)
        assert isinstance(self.source, EncodedTable)
        return self.source

    @lazy
    def _watched(self) -> list[Path]:
        assert self.watch is not None
        inputs = [path for path in self.fields if path[0] == "x"]
        others = [path for path in self.fields if path[0] != "x"]
        return self.watch.choose(*map(self.encoder.addresses, (inputs, others)))

    def check_unchanged(self, *learnt_from: Path) -> None:
        """Also of the given addresses, which are watched from now on."""
        if self.watch and self.is_planned:
            self.watch.check(self._watched)
            self.watch.check(learnt_from, learnt_from=True)

    @property
    def schema(self) -> Schema:
        if isinstance(self.source, EncodedTable):
            return self.inherited or self.source.schema
        return self.encoder.schema

    @property
    def fields(self) -> Mapping[Path, Field]:
        """The fields of the schema that this data has: it may lack the labels."""
        return (self.source if isinstance(self.source, EncodedTable) else self.encoder).fields

    @property
    def is_planned(self) -> bool:
        return isinstance(self.source, EncodedTable) or "encoder" in vars(self)

    @property
    def is_stream(self) -> bool:
        return isinstance(self.source, Tap)

    @property
    def is_one_shot(self) -> bool:
        return isinstance(self.source, Tap) and self.source.stream.one_shot

    @property
    def folder(self) -> FilePath | None:
        return self.source.folder if isinstance(self.source, EncodedTable) else None

    @property
    def is_chunked(self) -> bool:
        return isinstance(self.source, ChunkedSource)

    @property
    def n_batches(self) -> int | None:
        """How many ready-made batches a stream has, if it says."""
        return self.source.stream.n_batches if isinstance(self.source, Tap) else None

    def all_or_nothing(self) -> AbstractContextManager[None]:
        """Surrounds a call that takes every row."""
        return self.source.all_or_nothing() if isinstance(self.source, Tap) else nullcontext()

    def row_bytes(self, path: Path) -> int:
        """The size of a row as it is gathered. Where rows differ, a sample gives the mean."""
        if isinstance(self.source, EncodedTable):
            return self.source.row_bytes(path)
        field = self.encoder.fields[path]
        if field.ragged or field.dtype == "object":
            [column] = self.source.sample(self.encoder.addresses([path]), ()).values()
            return column.row_bytes
        cell = field.numpy_dtype.itemsize
        if isinstance(self.source, MemorySource) and not field.columns:  # Cast after the gather.
            first, *_ = self.source.sample(self.encoder.addresses([path])).values()
            cell = max(cell, first.values.dtype.itemsize)
        return cell * math.prod(field.fixed_shape)


def kind_of_data(x: Any, y: Any, sample_weight: Any) -> Kind:
    leaves = (flatten_roles(x, y) | split_weights(sample_weight)[0]).values()
    if any(map(is_dask, leaves)):
        return "dask"
    return "stream" if any(map(is_stream, leaves)) else "arrays"


def open_data(kind: Kind, options: Options, schema: Schema | None) -> Data:
    leaves = flatten_roles(options.x, options.y) | split_weights(options.sample_weight)[0]
    source = _open_source(kind, options, leaves)
    watch = None if isinstance(source, Tap) else Watch(leaves)
    if watch and kind == "dask":  # It is planned later, and only then known what it feeds.
        watch.check(watch.addresses)
    return Data(source, options, schema, watch)


def _open_source(kind: Kind, options: Options, leaves: dict[Path, Any]) -> Source:
    if isinstance(options, StreamOptions):
        return Tap(Stream(leaves, options.many_rows_per_item), options.batch_size or 1)
    leaves = addressable(leaves)
    for path, leaf in leaves.items():
        if not (is_stored(leaf) or (kind == "dask" and is_dask(leaf))):
            check_in_memory(path, leaf)
    if kind == "dask":
        if not any(map(is_dask, leaves.values())):
            raise TypeError(
                f"{describe(next(iter(leaves)))} is no dask collection. Use DataFeeder."
            )
        from tffeed.sources.dask.source import DaskSource

        return DaskSource(leaves)
    if any(map(is_stored, leaves.values())):
        return StoredSource(leaves, options.buffer_rows)
    return MemorySource(leaves)


def amended(schema: Schema, changes: Mapping[str, Any]) -> Schema:
    """A schema that was not learnt from this data, under the options that may still change."""
    learnt = {
        k for k, v in changes.items() if k in ENCODING_OPTIONS and v is not None and v is not False
    }
    if fixed := sorted(learnt - {"fill", "one_hot"}):
        raise ValueError(
            f"{', '.join(fixed)} cannot be set here: this feeder applies an encoding that was "
            "learnt from other data. Set it on the feeder that the encoding came from."
        )
    if "fill" in changes:
        schema = refill(schema, changes["fill"])
    return replace(schema, one_hot=bool(changes.get("one_hot", schema.one_hot)))
