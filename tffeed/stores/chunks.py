"""A store that gives whole chunks, in any order: the base of dask, lazy tables, HDF5 and Zarr."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tffeed.core.buffers import Spares
from tffeed.core.column import Column, concat
from tffeed.core.errors import DataError, report
from tffeed.core.keys import Address, Array, KeyPath, describe
from tffeed.core.lazy import lazy
from tffeed.core.machine import cores
from tffeed.core.progress import progress
from tffeed.core.rows import Rows
from tffeed.core.tallies import added_up, count_values
from tffeed.encode.encoder import Encoder
from tffeed.stores.base import Access, Fixed, Store
from tffeed.stores.encoded import EncodedStore
from tffeed.stores.raw import RawStore

T = TypeVar("T")

# Turns a chunk's columns and first row into a result. It may run in another process.
Work = Callable[[dict[Address, Column], int], T]

_SUMMARIES_PER_READER = 16  # At a time, since they wait in memory for those before them.


class ChunkStore(RawStore):
    access, can_summarise = Access.BY_CHUNK, True
    _edges: Array | None = None

    @property
    def parallelism(self) -> int:
        return cores()

    def columns(self, addresses: Sequence[Address], start: int, stop: int) -> dict[Address, Column]:
        """A stretch of rows as given, for `read`. Several threads call it at once."""
        raise NotImplementedError

    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Address],
        deliver: Callable[[int, T], None],
    ) -> None:
        """Run each chunk's job, and deliver the results. An error in `deliver` stops the rest."""

        def run(chunk: int) -> None:
            start, stop = self.edges[chunk : chunk + 2].tolist()
            deliver(chunk, jobs[chunk](self.columns(addresses, start, stop), start))

        with ThreadPoolExecutor(self.parallelism, "tffeed-chunks") as pool:
            list(pool.map(run, jobs))

    def require_fixed_rows(self, addresses: Sequence[Address], chunks: Collection[int]) -> None:
        """Refuse, now or when they are read, if rows move between or within these chunks."""

    @property
    def edges(self) -> Array:
        if self._edges is None:  # Sampling counts the chunks' rows.
            self.sample(self.encoder.addresses(list(self.fields)))
        assert self._edges is not None
        return self._edges

    @property
    def n_rows(self) -> int:
        return int(self.edges[-1])

    def tally(self, address: Address) -> Counter[Any]:
        return added_up(pair for own in self._scan(address, count_values) for pair in own.items())

    def longest(self, path: KeyPath) -> int:
        [address] = self.encoder.addresses([path])
        if address not in self._longest:
            self._longest[address] = max(self._scan(address, _longest_row))
        return self._longest[address]

    @lazy
    def _longest(self) -> dict[Address, int]:
        return {}

    @lazy
    def _spares(self) -> Mapping[KeyPath, Spares]:
        return defaultdict(Spares)

    def whole_column(self, address: Address) -> Column:
        joined = concat(chunks := self._scan(address, Column.compact))
        joined.zone = chunks[0].zone
        if any(chunk.missing is not None for chunk in chunks):
            joined.missing = np.concatenate([chunk.gaps() for chunk in chunks])
        return joined

    def load(
        self,
        paths: Sequence[KeyPath],
        rows: Array,
        stopped: Callable[[], bool],
        fixed: Fixed = "none",
    ) -> Store:
        edges, addresses = self.edges, self.encoder.addresses(paths)
        bounds = np.searchsorted(rows, edges)
        jobs, cut = {}, []
        for chunk in np.flatnonzero(np.diff(bounds)).tolist():
            wanted = rows[bounds[chunk] : bounds[chunk + 1]]
            whole = len(wanted) == edges[chunk + 1] - edges[chunk]
            jobs[chunk] = partial(_encode_chunk, self.encoder, paths, None if whole else wanted)
            cut += [] if whole else [chunk]
        if fixed != "none":
            self.require_fixed_rows(addresses, list(jobs) if fixed == "all" else cut)
        buffer = _Buffer(bounds, stopped, self._spares)
        self.read(jobs, addresses, buffer.deliver)
        return EncodedStore(self.schema, Rows(buffer.columns(paths), rows))

    def summarise(
        self, paths: Sequence[KeyPath], rows: Array | None, job: Callable[[Rows], T], title: str
    ) -> Iterator[T]:
        edges, addresses = self.edges, self.encoder.addresses(paths)
        bounds = edges if rows is None else np.searchsorted(rows, edges)
        chunks = np.flatnonzero(np.diff(bounds)).tolist()
        if rows is not None:
            self.require_fixed_rows(addresses, chunks)
        step = _SUMMARIES_PER_READER * self.parallelism
        with progress(title, len(chunks), "chunks") as bar:
            for some in (chunks[start : start + step] for start in range(0, len(chunks), step)):
                jobs, results = {}, dict[int, T]()
                for chunk in some:
                    wanted = None if rows is None else rows[bounds[chunk] : bounds[chunk + 1]]
                    jobs[chunk] = partial(_summarise_chunk, job, self.encoder, paths, wanted)
                self.read(jobs, addresses, results.__setitem__)
                yield from map(results.pop, some)
                bar.update(len(some))

    def _scan(self, address: Address, summarise: Callable[[Column], T]) -> list[T]:
        """A summary of each chunk of one column."""
        chunks = np.flatnonzero(np.diff(self.edges)).tolist()
        results: dict[int, T] = {}
        with progress(f"Scanning {describe(address)}", len(chunks), "chunks") as bar:

            def deliver(chunk: int, result: T) -> None:
                results[chunk] = result
                bar.update()

            self.read(dict.fromkeys(chunks, partial(_summary, summarise)), [address], deliver)
        return [results[chunk] for chunk in chunks]


def _longest_row(column: Column) -> int:
    rows = column.dense().ragged()
    return 1 if rows.offsets is None else int(rows.lengths.max(initial=0))


def _summary(summarise: Callable[[Column], T], columns: dict[Address, Column], first_row: int) -> T:
    return summarise(*columns.values())


def _summarise_chunk(
    job: Callable[[Rows], T],
    encoder: Encoder,
    paths: Sequence[KeyPath],
    rows: Array | None,
    raw: dict[Address, Column],
    start: int,
) -> T:
    if rows is None:
        rows = np.arange(start, start + len(next(iter(raw.values()))))
    else:
        raw = {at: column.take(rows - start) for at, column in raw.items()}
    return job(Rows(encoder.encode(paths, raw, rows), rows))


class _Buffer:
    """Dense chunks go straight to their place, so that a buffer is never held twice."""

    def __init__(
        self, bounds: Array, stopped: Callable[[], bool], spares: Mapping[KeyPath, Spares]
    ) -> None:
        self._bounds, self._stopped, self._spares = bounds, stopped, spares
        self._lock = threading.Lock()
        self._dense: dict[KeyPath, Array] = {}
        self._parts: dict[int, dict[KeyPath, Column]] = {}
        self._errors: dict[int, DataError] = {}

    def deliver(self, chunk: int, columns: dict[KeyPath, Column] | DataError) -> None:
        if self._stopped():
            raise InterruptedError("The pass was closed.")
        if isinstance(columns, DataError):
            self._errors[chunk] = columns
        else:
            self._parts[chunk] = {at: self._placed(chunk, at, own) for at, own in columns.items()}

    def columns(self, paths: Sequence[KeyPath]) -> dict[KeyPath, Column]:
        if errors := [self._errors[chunk] for chunk in sorted(self._errors)]:
            faults = [fault for error in errors for fault in error.faults]
            raise report(faults) if faults else errors[0]
        columns = {}
        for path in paths:
            parts = [self._parts[chunk][path] for chunk in sorted(self._parts)]
            in_place = path in self._dense and not any(part.sparse for part in parts)
            columns[path] = Column(self._dense[path]) if in_place else concat(parts)
        return columns

    def _placed(self, chunk: int, path: KeyPath, column: Column) -> Column:
        if column.offsets is not None or column.words is not None or column.sparse:
            return column.compact()
        values = column.values
        with self._lock:
            if path not in self._dense:
                shape = (int(self._bounds[-1]), *values.shape[1:])
                self._dense[path] = self._spares[path].empty(shape, values.dtype)
        place = self._dense[path][self._bounds[chunk] : self._bounds[chunk + 1]]
        place[...] = values
        return Column(place)


def _encode_chunk(
    encoder: Encoder,
    paths: Sequence[KeyPath],
    rows: Array | None,
    raw: dict[Address, Column],
    start: int,
) -> dict[KeyPath, Column] | DataError:
    if rows is not None:
        raw = {at: column.take(rows - start) for at, column in raw.items()}
    try:
        return encoder.encode_to_keep(paths, raw, start if rows is None else rows)
    except DataError as error:
        return error.with_traceback(None)  # Its frames would keep the whole chunk alive.
