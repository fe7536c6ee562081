"""Tables that are not in memory, such as a Polars LazyFrame or a pyarrow Dataset.

Parquet is read where it lies. Any other query can only be run from its start, so it is run once,
and the columns that are needed wait in a temporary file.
"""

import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.convert.kinds import is_lazy_table
from tffeed.convert.leaves import (
    by_leaf,
    check_aligned,
    common_length,
    cut,
    frame_labels,
    n_rows,
    read_columns,
    require_rows,
)
from tffeed.convert.libraries import adapter_of
from tffeed.convert.libraries.base import LazyTable
from tffeed.core.column import Column, offsets_of
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, KeyPath, describe
from tffeed.encode.plan import plan
from tffeed.stores.chunks import ChunkStore, T, Work
from tffeed.stores.heads import head_of, telling_heads

_PIECE_BYTES = 16 << 20  # Smaller pieces of a file cost more to find than to read.
_SPOOLED_BYTES = 1 << 20  # Small enough for a buffer to mix hundreds.


class QueryStore(ChunkStore):
    def _open(self) -> None:
        self._open_by_position(is_lazy_table)
        self._tables = {
            at: _Table(at, own) for at, own in self.leaves.items() if is_lazy_table(own)
        }

    def _begin(self) -> None:
        self._edges = None
        if not self.is_planned:
            self.encoder = plan(self, self.options, self._inherited)

    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]:
        groups = self._prepare(addresses)
        if self._edges is None:
            lazy = [path for path in groups if path in self._tables]
            widest = max(lazy, key=lambda path: len(groups[path]), default=None)
            total = n_rows(first := next(iter(groups)), self._tables.get(first, self.leaves[first]))
            self._edges = np.unique(self._tables[widest].edges if widest else [0, total])
        return telling_heads(addresses, range(len(self.edges) - 1), self._head)

    def _head(self, chunk: int, addresses: Sequence[Address]) -> dict[Address, Column]:
        start, stop = self.edges[chunk : chunk + 2].tolist()
        return {at: head_of(own) for at, own in self.columns(addresses, start, stop).items()}

    def require_fixed_rows(self, addresses: Sequence[Address], chunks: Collection[int]) -> None:
        for path in self._tables.keys() & by_leaf(self.leaves, addresses).keys():
            self._tables[path].require_same_order()

    def check_beside(self, values: Any, name: str, rows: Any) -> None:
        self.require_fixed_rows(self.encoder.addresses(list(self.fields)), ())
        super().check_beside(values, name, rows)

    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Address],
        deliver: Callable[[int, T], None],
    ) -> None:
        self._prepare(addresses)
        super().read(jobs, addresses, deliver)

    def _prepare(self, addresses: Sequence[Address]) -> dict[KeyPath, list[Address]]:
        """Have these columns ready, with rows that belong together."""
        groups = by_leaf(self.leaves, addresses)
        for path in self._tables.keys() & groups.keys():
            self._tables[path].prepare(groups[path])
            if len(self.leaves) > 1:
                self._tables[path].require_same_order()
        known = {at: self._tables.get(at, own) for at, own in self.leaves.items()}
        counted = [at for at in known if at in groups or at not in self._tables]
        require_rows(common_length({at: n_rows(at, known[at]) for at in counted}))
        return groups

    def columns(self, addresses: Sequence[Address], start: int, stop: int) -> dict[Address, Column]:
        parts = {
            path: self._tables[path].rows(own, start, stop)
            if path in self._tables
            else cut(self.leaves[path], start, stop)
            for path, own in by_leaf(self.leaves, addresses).items()
        }
        check_aligned(parts, start)
        return read_columns(parts, addresses)


class _Table:
    """One lazy table, by position. All feeders that derive from one share it."""

    def __init__(self, path: KeyPath, source: Any) -> None:
        adapter = adapter_of(source)
        assert isinstance(adapter, LazyTable)
        self._path, self._source, self._adapter = path, source, adapter
        self._empty, self._lock = adapter.empty(source), threading.RLock()
        self._pieces = adapter.pieces(source, _PIECE_BYTES)
        self._spool: _Spool | None = None
        self._same_order = self._pieces is not None
        self.edges = offsets_of(self._pieces.lengths if self._pieces else [])

    def __len__(self) -> int:
        return int(self.edges[-1])

    def _names(self, addresses: Iterable[Address]) -> list[str]:
        return list(dict.fromkeys(frame_labels(self._empty, self._path, addresses).values()))

    def prepare(self, addresses: Iterable[Address]) -> None:
        with self._lock:
            old = self._spool
            names = list(dict.fromkeys([*(old.names if old else ()), *self._names(addresses)]))
            if self._pieces or (old and old.names == names):
                return
            tables = self._adapter.scan(self._source, names)
            self._spool = _Spool(names, self._like(old, tables) if old else _recut(tables))
            self.edges = offsets_of(self._spool.lengths)

    def require_same_order(self) -> None:
        with self._lock:
            if not self._same_order and (spool := self._spool):
                for _ in self._like(spool, self._adapter.scan(self._source, spool.names)):
                    pass

    def _like(self, spool: "_Spool", tables: Iterable[Any]) -> Iterator[Any]:
        """Another run of the query in the pieces of the first, whose rows it must have."""
        rows = max(spool.lengths)
        for old, new in zip_longest(range(len(spool.lengths)), _recut(tables, rows)):
            if old is None or new is None or not _equal(spool.read(old), new.select(spool.names)):
                raise DataError(
                    f"{describe(self._path)} gives other rows, or another order, each time it is "
                    "run, so they cannot be split, shared out or paired by position. End the "
                    "query with a sort by a unique key, or write it to Parquet and scan that."
                )
            yield new
        self._same_order = True

    def rows(self, addresses: Iterable[Address], start: int, stop: int) -> Any:
        names, edges, parts = self._names(addresses), self.edges, []
        for piece in range(edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)):
            first, end = edges[piece : piece + 2].tolist()
            source = self._pieces or self._spool
            assert source is not None
            table = source.read(piece, names)
            if len(table) != end - first:
                raise DataError(
                    f"{describe(self._path)} has changed since the feeder was made: it has "
                    f"{len(table)} rows in place of {end - first} from row {first}. Make a new one."
                )
            parts.append(table[max(start - first, 0) : stop - first])
        return _without_dictionaries(pa.concat_tables(parts))


class _Spool:
    """Arrow tables in a temporary file, which has no name and so cannot be left behind."""

    def __init__(self, names: list[str], tables: Iterable[Any]) -> None:
        self.names, self._lock = names, threading.Lock()
        self.lengths: list[int] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False
        self._ends = [0]
        for table in tables:
            with pa.ipc.new_stream(self._file, table.schema) as writer:
                writer.write_table(table)
            self.lengths.append(len(table))
            self._ends.append(self._file.tell())

    def read(self, piece: int, names: list[str] | None = None) -> Any:
        with self._lock:
            self._file.seek(self._ends[piece])
            data = self._file.read(self._ends[piece + 1] - self._ends[piece])
        return pa.ipc.open_stream(data).read_all().select(names or self.names)


def _recut(tables: Iterable[Any], rows: int = 0) -> Iterator[Any]:
    """The same rows in tables of one length. The first rows set it, if it is not given."""
    held = None
    for table in map(_without_dictionaries, filter(len, tables)):
        if not rows:  # In powers of two, so that every process cuts alike.
            rows = _SPOOLED_BYTES >> (table[:64].nbytes // len(table[:64])).bit_length() or 1
        held = table if held is None else pa.concat_tables([held, table])
        while len(held) >= rows:
            yield held[:rows].combine_chunks()
            held = held[rows:]
    if held is not None and len(held):
        yield held.combine_chunks()


def _without_dictionaries(table: Any) -> Any:
    """An unordered dictionary has only the values of its own piece, so it names no classes."""
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and not field.type.ordered:
            table = table.set_column(place, field.name, table[place].cast(field.type.value_type))
    return table


def _equal(one: Any, other: Any) -> bool:
    return bool(one.equals(other) or one.to_pandas().equals(other.to_pandas()))  # For NaN.
