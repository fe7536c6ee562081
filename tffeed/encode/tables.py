"""Tables give encoded rows by position: from memory, from a cache, or from chunks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tffeed.encode.encoder import Encoder, slices
from tffeed.encode.schema import Field, Schema
from tffeed.errors import DataError, report
from tffeed.machine import empty, memory
from tffeed.sources.base import ChunkedSource, Source
from tffeed.sources.column import Column, concat
from tffeed.sources.memory import MemorySource
from tffeed.sources.numpy import is_mapped
from tffeed.structure import Array, Path

# Gathering from many columns misses the CPU's cache once per value. Up to this size, packing
# them into rows once is worth the memory.
_MOST_PACKED_BYTES = 64 << 20
_WIDE_FRAME = 128  # From this many columns on, those misses would keep a model waiting.


class Table(ABC):
    """A table that can be read at any row."""

    schema: Schema
    fields: Mapping[Path, Field]  # Those of the schema that this data has.
    n_rows: int
    positions: Array | None = None  # Each row's place in the data first given, if not its own.

    @abstractmethod
    def take(self, path: Path, rows: Array) -> Column: ...

    @abstractmethod
    def lengths(self, path: Path) -> Array:
        """The length of every row of a field whose rows vary."""


class EncodedTable(Table):
    def __init__(
        self, schema: Schema, columns: Mapping[Path, Column], positions: Array | None = None
    ) -> None:
        self.schema, self.columns, self.positions = schema, columns, positions
        self.fields = {field.path: field for field in schema.fields if field.path in columns}
        self.n_rows = len(next(iter(columns.values())))

    def take(self, path: Path, rows: Array) -> Column:
        return self.columns[path].take(rows)

    def lengths(self, path: Path) -> Array:
        return self.columns[path].lengths

    def row_bytes(self, path: Path) -> int:
        return self.columns[path].row_bytes


class MemoryTable(Table):
    """Checks the user's arrays once, and then casts only the rows that are taken."""

    def __init__(self, source: MemorySource, encoder: Encoder) -> None:
        self.schema, self.fields, self.n_rows = encoder.schema, encoder.fields, source.n_rows
        self._encoder = encoder
        self._raw = source.sample(encoder.addresses(list(self.fields)))
        resident = [
            path
            for path in self.fields
            if not any(is_mapped(self._raw[at].values) for at in encoder.addresses([path]))
        ]
        self._admitted = encoder.admit(resident, self._raw, 0)
        self._encoded = {path: self._encode(path) for path in resident if self._worth_keeping(path)}

    def take(self, path: Path, rows: Array) -> Column:
        if path in self._encoded:
            return self._encoded[path].take(rows)
        if path in self._admitted:
            return self._encoder.cast(path, [c.take(rows) for c in self._admitted[path]], rows)
        raw = {at: self._raw[at].take(rows) for at in self._encoder.addresses([path])}
        return self._encoder.encode([path], raw, rows)[path]

    def lengths(self, path: Path) -> Array:
        return self._raw[self._encoder.addresses([path])[0]].ragged().lengths

    def _worth_keeping(self, path: Path) -> bool:
        field, columns = self.fields[path], self._admitted[path]
        if field.kind == "text" or (field.n_classes and not field.shape):
            return True  # Only codes or ids are kept.
        first = columns[0]
        scattered = len(columns) > 1 or not (first.sparse or first.values.flags.c_contiguous)
        most = memory() // 8 if len(columns) >= _WIDE_FRAME else _MOST_PACKED_BYTES
        return scattered and len(columns) * first.values.size * field.numpy_dtype.itemsize <= most

    def _encode(self, path: Path) -> Column:
        field, columns = self.fields[path], self._admitted[path]
        if field.kind == "text" or field.ragged:
            return self._encoder.cast(path, columns, 0)
        out = np.empty((self.n_rows, *field.fixed_shape), field.numpy_dtype)
        for rows in slices(self.n_rows, sum(column.row_bytes for column in columns[:_WIDE_FRAME])):
            out[rows] = self._encoder.cast(path, [c.take(rows) for c in columns], rows.start).values
        return Column(out)


@dataclass(eq=False)
class ChunkedTable:
    """Reads any set of rows into memory, touching each of their chunks once."""

    source: ChunkedSource
    encoder: Encoder

    def __post_init__(self) -> None:
        self.schema, self.fields = self.encoder.schema, self.encoder.fields

    @property
    def n_rows(self) -> int:
        return int(self.source.edges[-1])

    def read(self, rows: Array, paths: Sequence[Path], stopped: Callable[[], bool]) -> EncodedTable:
        """`rows` are sorted and distinct. They become rows 0, 1, ... of the result."""
        edges = self.source.edges
        bounds = np.searchsorted(rows, edges)
        jobs = {}
        for chunk in np.flatnonzero(np.diff(bounds)).tolist():
            wanted = rows[bounds[chunk] : bounds[chunk + 1]]
            whole = len(wanted) == edges[chunk + 1] - edges[chunk]
            jobs[chunk] = partial(_encode_chunk, self.encoder, paths, None if whole else wanted)

        # Dense columns go straight to their place, so that a buffer is never held twice.
        dense = {
            path: empty((len(rows), *field.fixed_shape), field.numpy_dtype)
            for path in paths
            if not (field := self.fields[path]).ragged and field.dtype != "object"
        }
        others: dict[int, dict[Path, Column]] = {}

        errors: dict[int, DataError] = {}

        def deliver(chunk: int, columns: dict[Path, Column] | DataError) -> None:
            if stopped():
                raise InterruptedError("The pass was closed.")
            if isinstance(columns, DataError):
                errors[chunk] = columns
                return
            for path, out in dense.items():
                out[bounds[chunk] : bounds[chunk + 1]] = columns[path].values
            others[chunk] = {path: c.compact() for path, c in columns.items() if path not in dense}

        self.source.read(jobs, self.encoder.addresses(paths), deliver)
        if errors:  # In the order of the rows, not of whichever chunk came first.
            in_order = [errors[chunk] for chunk in sorted(errors)]
            faults = [fault for error in in_order for fault in error.faults]
            raise report(faults) if faults else in_order[0]
        columns = {
            path: Column(dense[path]) if path in dense else concat([others[c][path] for c in jobs])
            for path in paths
        }
        return EncodedTable(self.schema, columns)


def _encode_chunk(
    encoder: Encoder, paths: Sequence[Path], rows: Array | None, raw: dict[Path, Column], start: int
) -> dict[Path, Column] | DataError:
    if rows is not None:
        raw = {at: column.take(rows - start) for at, column in raw.items()}
    try:
        return encoder.encode(paths, raw, start if rows is None else rows)
    except DataError as error:
        return error.with_traceback(None)  # Its frames would keep the whole chunk alive.


def estimate_row_bytes(source: Source, encoder: Encoder, path: Path) -> int:
    """The encoded size of a row, from the schema, or from the sample where rows differ."""
    field = encoder.fields[path]
    if field.ragged or field.dtype == "object":
        [column] = source.sample(encoder.addresses([path]), ()).values()
        return column.row_bytes
    return field.numpy_dtype.itemsize * math.prod(field.fixed_shape)
