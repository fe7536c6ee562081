"""dask arrays, frames and series, cut to common chunks. Nothing is computed until it is needed."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tffeed.errors import DataError
from tffeed.sources.base import ChunkedSource, T, Work
from tffeed.sources.column import Column
from tffeed.sources.dask import meta
from tffeed.sources.dask.graph import Graph, Key, parallelism
from tffeed.sources.dask.survey import Survey, unpaired
from tffeed.sources.leaves import (
    Layout,
    by_leaf,
    check_aligned,
    cut,
    layout_of,
    n_rows,
    read_columns,
)
from tffeed.structure import Array, Path, describe


class Piece(NamedTuple):
    """The part of one partition that lies in a chunk."""

    path: Path
    partition: int
    length: int
    start: int
    stop: int


class DaskSource(ChunkedSource):
    def __init__(self, leaves: Mapping[Path, Any]) -> None:
        self._survey = Survey(leaves)
        self._leaves = self._survey.leaves
        self._graphs: dict[tuple[Path, ...], tuple[Graph, dict[Path, list[Key]]]] = {}
        self._sampled: set[Path] = set()
        self._edges: Array | None = None
        self._lock = threading.RLock()

    @property
    def layout(self) -> Layout:
        return layout_of(self._leaves)

    @property
    def parallelism(self) -> int:
        return parallelism()

    @property
    def edges(self) -> Array:
        assert self._edges is not None, "sample() counts the partitions"
        return self._edges

    def sample(self, addresses: Sequence[Path], labels: Collection[Path]) -> dict[Path, Column]:
        with self._lock:
            if new := [address for address in addresses if address not in self._sampled]:
                self._survey.sample(new, labels)
                self._sampled.update(new)
            if self._edges is None:
                self._edges = self._choose_edges(by_leaf(self._leaves, addresses))
        return {address: self._survey.heads[address] for address in addresses}

    def for_other_columns(self) -> "DaskSource":
        """With what has been counted so far, but free to choose its chunks anew."""
        other = copy.copy(self)
        other._edges, other._graphs, other._sampled = None, {}, set()
        return other

    def check_pairing(self, name: str) -> None:
        if self._survey.shuffled:
            raise unpaired(name)

    def tally(self, address: Path) -> Counter[Any]:
        if address not in self._survey.tallies:
            self._survey.tallies[address] = super().tally(address)
        return self._survey.tallies[address]

    def known_tally(self, address: Path) -> Counter[Any] | None:
        return self._survey.tallies.get(address)

    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Path],
        deliver: Callable[[int, T], None],
    ) -> None:
        groups = by_leaf(self._leaves, addresses)
        with self._lock:
            if tuple(addresses) not in self._graphs:
                self._survey.count(groups)
                graph, keys = self._survey.graph(groups)
                chunks = np.flatnonzero(np.diff(self.edges)).tolist()
                graph.find_shared(
                    [[keys[p.path][p.partition] for p in self._pieces(c, keys)] for c in chunks]
                )
                self._graphs[tuple(addresses)] = graph, keys
        graph, keys = self._graphs[tuple(addresses)]
        calls = {}
        for chunk, work in jobs.items():
            start, stop = self.edges[chunk : chunk + 2].tolist()
            local = {at: cut(self._leaves[at], start, stop) for at in groups if at not in keys}
            pieces = self._pieces(chunk, keys)
            call = partial(_read_chunk, work, addresses, start, local, pieces)
            calls[chunk] = call, [keys[piece.path][piece.partition] for piece in pieces]
        graph.run(calls, deliver)

    def _pieces(self, chunk: int, paths: Collection[Path]) -> list[Piece]:
        start, stop = self.edges[chunk : chunk + 2].tolist()
        pieces = []
        for path in paths:
            offsets = self._survey.offsets[path]
            # An empty partition goes with the chunk after it, so that its length is checked too.
            low = min(offsets.searchsorted(start), offsets.searchsorted(start, "right") - 1)
            high = len(offsets) - 1 if stop == offsets[-1] else offsets.searchsorted(stop)
            for at in range(low, high):
                first, end = offsets[at : at + 2].tolist()
                pieces.append(Piece(path, at, end - first, max(start - first, 0), stop - first))
        return pieces

    def _choose_edges(self, groups: Mapping[Path, list[Path]]) -> Array:
        """The leaf with the most bytes per row sets the chunks, since it is the dearest to redo."""
        offsets = self._survey.offsets
        paths = [path for path in groups if path in offsets]
        if not paths:
            return np.array([0, self._survey.n_rows])
        return offsets[max(paths, key=lambda p: meta.row_bytes(self._leaves[p], groups[p]))]


def _read_chunk(
    work: Work[T],
    addresses: Sequence[Path],
    start: int,
    local: dict[Path, Any],
    pieces: list[Piece],
    *partitions: Any,
) -> T:
    parts: dict[Path, list[Any]] = {}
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
    leaves = {path: _joined(own) for path, own in parts.items()} | local
    check_aligned(leaves, start)
    return work(read_columns(leaves, addresses), start)


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts)
    from dask.array.dispatch import concatenate_lookup

    return concatenate_lookup.dispatch(type(parts[0]))(parts, axis=0)
