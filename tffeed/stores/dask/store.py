"""dask arrays, frames and series, cut to common chunks. Nothing is computed until it is needed."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tffeed.convert.kinds import is_dask
from tffeed.convert.leaves import by_leaf, check_aligned, cut, n_rows, read_columns
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, describe
from tffeed.encode.codecs import labels_of
from tffeed.encode.columns.faults import Refusal
from tffeed.stores.chunks import ChunkStore, T, Work
from tffeed.stores.dask import meta
from tffeed.stores.dask.graph import Graph, parallelism
from tffeed.stores.dask.isolation import Key
from tffeed.stores.dask.marks import Marks, marks_of, moved, reordered
from tffeed.stores.dask.survey import Survey, unpaired


class Piece(NamedTuple):
    """The part of one partition that lies in a chunk."""

    path: KeyPath
    partition: int
    length: int
    start: int
    stop: int

    def key(self, graph: Graph) -> Key:
        return graph.keys[self.path][self.partition]


@dataclass
class Plan:
    """How some columns are computed, and what is known of the order of their rows."""

    graph: Graph
    repeatable: bool = False  # Whether the results that the graph keeps are known to be.
    marks: dict[int, Marks] = field(default_factory=dict)  # By chunk, until it comes again.
    watched: set[int] = field(default_factory=set)
    cleared: set[int] = field(default_factory=set)

    def compare(self, chunk: int, marks: Marks) -> None:
        if (first := self.marks.setdefault(chunk, marks)) is not marks:
            if moved(first, marks):
                raise _unrepeatable()
            self.cleared.add(chunk)
            self.marks.pop(chunk, None)


class DaskStore(ChunkStore):
    def _open(self) -> None:
        self._open_by_position(is_dask)
        if not any(map(is_dask, self.leaves.values())):
            name = describe(next(iter(self.leaves)))
            raise TypeError(f"{name} is no dask collection. Use DataFeeder.")
        if self._watch:  # It is planned later, and only then known what it feeds.
            self._watch.check(self._watch.addresses)
        self._survey, self._lock = Survey(self.leaves), threading.RLock()
        self.leaves = self._survey.leaves

    def _begin(self) -> None:
        """What has been counted stays, but the chunks are chosen anew."""
        self._plans: dict[tuple[Address, ...], Plan] = {}
        self._sampled: set[Address] = set()
        self._edges = None

    @property
    def parallelism(self) -> int:
        return parallelism()

    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]:
        with self._lock:
            if new := [address for address in addresses if address not in self._sampled]:
                self._survey.sample(new, labels)
                self._sampled.update(new)
            if self._edges is None:
                self._edges = self._choose_edges(by_leaf(self.leaves, addresses))
        return {address: self._survey.heads[address] for address in addresses}

    def check_beside(self, values: Any, name: str, rows: Any) -> None:
        if self._survey.shuffled:
            raise unpaired(name)
        super().check_beside(values, name, rows)

    def tally(self, address: Address) -> Counter[Any]:
        if address not in self._survey.tallies:
            self._survey.tallies[address] = super().tally(address)
        return self._survey.tallies[address]

    def counts(self, path: KeyPath) -> Counter[Any] | None:
        [label], address = labels_of([self.fields[path]]), self.encoder.addresses([path])[0]
        tally = self._survey.tallies.get(address)  # From the pass that counted the partitions.
        if tally and not (label.columns or self._survey.heads[address].values.shape[1:]):
            with suppress(Refusal):  # Reading the labels names the row.
                return label.encoded_counts(tally)
        return None

    def require_fixed_rows(self, addresses: Sequence[Address], chunks: Collection[int]) -> None:
        """One chunk is computed an extra time now. The others are compared when they come again."""
        plan = self._plan(addresses)
        with self._lock:
            if not plan.repeatable and plan.graph.keeps_rows_by_chance(self._survey.n_rows):
                raise _unrepeatable()
            plan.repeatable = True
            plan.watched.update(chunks)
            if chunks and not plan.cleared:
                largest = max(chunks, key=lambda chunk: self.edges[chunk + 1] - self.edges[chunk])
                self.read({largest: _nothing}, addresses, _nothing)

    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Address],
        deliver: Callable[[int, T], None],
    ) -> None:
        plan, calls = self._plan(addresses), {}
        in_memory = [at for at in by_leaf(self.leaves, addresses) if at not in plan.graph.keys]
        for chunk, work in jobs.items():
            start, stop = self.edges[chunk : chunk + 2].tolist()
            local = {path: cut(self.leaves[path], start, stop) for path in in_memory}
            pieces = self._pieces(chunk, plan.graph)
            marked = chunk in plan.watched and chunk not in plan.cleared
            call = partial(_read_chunk, work, addresses, start, local, pieces, marked)
            calls[chunk] = call, [piece.key(plan.graph) for piece in pieces]

        def receive(chunk: int, result: tuple[T, Marks]) -> None:
            if result[1]:
                plan.compare(chunk, result[1])
            deliver(chunk, result[0])

        plan.graph.run(calls, receive)

    def _plan(self, addresses: Sequence[Address]) -> Plan:
        with self._lock:
            if tuple(addresses) not in self._plans:
                groups = by_leaf(self.leaves, addresses)
                self._survey.count(groups)
                graph = self._survey.graph(groups)
                chunks = np.flatnonzero(np.diff(self.edges)).tolist()
                graph.find_shared([[p.key(graph) for p in self._pieces(c, graph)] for c in chunks])
                graph.keep_what_moves_rows(self._survey.n_rows)
                if len(groups) > 1 and graph.keys:
                    self._check_paired(graph, len(graph.keys) < len(groups), chunks[0])
                self._plans[tuple(addresses)] = Plan(graph)
            return self._plans[tuple(addresses)]

    def _check_paired(self, graph: Graph, beside_memory: bool, chunk: int) -> None:
        """Leaves that have no step in common go together only if each keeps its order."""
        own = {p.path: p.key(graph) for p in self._pieces(chunk, graph) if p.length}
        if not beside_memory and graph.share_a_step([key] for key in own.values()):
            return
        marks = partial(graph.result, partial(marks_of, list(own)), list(own.values()))
        first, second = marks(), marks()
        for path in own:
            if reordered(first, second, path):
                raise DataError(
                    f"{describe(path)} gives its rows in another order each time it is computed, "
                    "and the rest of the data does not come from that computation, so they cannot "
                    "be paired. Seed the step that shuffles, or pass parts of one frame or array "
                    "without converting them (.values computes each apart)."
                )

    def _pieces(self, chunk: int, graph: Graph) -> list[Piece]:
        start, stop = self.edges[chunk : chunk + 2].tolist()
        pieces = []
        for path in graph.keys:
            offsets = self._survey.offsets[path]
            # An empty partition goes with the chunk after it, so that its length is checked too.
            low = min(offsets.searchsorted(start), offsets.searchsorted(start, "right") - 1)
            high = len(offsets) - 1 if stop == offsets[-1] else offsets.searchsorted(stop)
            for at in range(low, high):
                first, end = offsets[at : at + 2].tolist()
                pieces.append(Piece(path, at, end - first, max(start - first, 0), stop - first))
        return pieces

    def _choose_edges(self, groups: Mapping[KeyPath, list[Address]]) -> Array:
        """The leaf with the most bytes per row sets the chunks, since it is the dearest to redo."""
        offsets = self._survey.offsets
        paths = [path for path in groups if path in offsets]
        if not paths:
            return np.array([0, self._survey.n_rows])
        return offsets[max(paths, key=lambda p: meta.row_bytes(self.leaves[p], groups[p]))]


def computed(collection: Any) -> Any:
    """Like `.compute()`, but a step that works in place leaves the collection as it was."""
    path = ("values",)
    graph = Graph({path: meta.by_rows(path, collection)}, {})
    return graph.result(_joined, graph.keys[path])


def _unrepeatable() -> DataError:
    return DataError(
        "This dask collection gives its rows in another order each time it is computed, so a "
        "split, subset, shard, window or resumed epoch would repeat some rows and lose others. "
        "Seed the step that shuffles or samples, or leave it out: the feeder shuffles. Within one "
        "process, .persist() on the collection or cache() on the whole feeder also fixes the order."
    )


def _nothing(*_: Any) -> None:
    pass


def _read_chunk(
    work: Work[T],
    addresses: Sequence[Address],
    start: int,
    local: dict[KeyPath, Any],
    pieces: list[Piece],
    marked: bool,
    *partitions: Any,
) -> tuple[T, Marks]:
    parts: dict[KeyPath, list[Any]] = {}
    for piece, partition in zip(pieces, partitions, strict=True):
        if (length := n_rows(piece.path, partition)) != piece.length:
            raise DataError(
                f"Partition {piece.partition} of {describe(piece.path)} has {length} rows, but it "
                f"was declared or counted to have {piece.length}. Make the computation repeatable, "
                "or call .persist() on it."
            )
        whole = piece.start == 0 and piece.stop >= length
        part = partition if whole else cut(partition, piece.start, piece.stop)
        if length:
            parts.setdefault(piece.path, []).append(part)
    leaves = {path: _joined(*own) for path, own in parts.items()}
    marks = marks_of(leaves, *leaves.values()) if marked else {}
    leaves |= local
    check_aligned(leaves, start)
    return work(read_columns(leaves, addresses), start), marks


def _joined(*parts: Any) -> Any:
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts)
    from dask.array.dispatch import concatenate_lookup

    return concatenate_lookup.dispatch(type(parts[0]))(list(parts), axis=0)
