"""dask arrays, frames and series, cut to common chunks. Nothing is computed until it is needed."""

import copy
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tffeed.errors import DataError
from tffeed.progress import progress
from tffeed.sources import dask_meta as meta
from tffeed.sources.base import SAMPLE_ROWS, ChunkedSource, T, Work, count_values
from tffeed.sources.column import Column, offsets_of
from tffeed.sources.dask_graph import Graph, Key, parallelism
from tffeed.sources.leaves import (
    Layout,
    by_leaf,
    check_aligned,
    common_length,
    cut,
    is_dask,
    layout_of,
    n_rows,
    read_columns,
)
from tffeed.sources.memory import require_rows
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
        self._leaves = {path: meta.by_rows(path, leaf) for path, leaf in leaves.items()}
        self._lazy = [path for path, leaf in leaves.items() if is_dask(leaf)]
        self._kept: dict[tuple[Any, Key], Any] = {}
        self._graphs: dict[tuple[Path, ...], tuple[Graph, dict[Path, list[Key]]]] = {}
        self._heads: dict[Path, Column] = {}
        self._surveyed: set[Path] = set()
        self._tallies: dict[Path, Counter[Any]] = {}
        self._offsets: dict[Path, Array] = {}
        self._edges: Array | None = None
        self._lock = threading.RLock()
        known = {
            path: n_rows(path, leaf)
            for path, leaf in leaves.items()
            if not is_dask(leaf) or (hasattr(leaf, "chunks") and not math.isnan(leaf.shape[0]))
        }
        if known:
            require_rows(common_length(known))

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
            if new := [address for address in addresses if address not in self._surveyed]:
                self._survey(new, labels)
                self._surveyed.update(new)
        return {address: self._heads[address] for address in addresses}

    def for_other_columns(self) -> "DaskSource":
        """With what has been counted so far, but free to choose its chunks anew."""
        other = copy.copy(self)
        other._edges, other._graphs, other._surveyed = None, {}, set()
        return other

    def tally(self, address: Path) -> Counter[Any]:
        if address not in self._tallies:
            self._tallies[address] = super().tally(address)
        return self._tallies[address]

    def known_tally(self, address: Path) -> Counter[Any] | None:
        return self._tallies.get(address)

    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Path],
        deliver: Callable[[int, T], None],
    ) -> None:
        groups = by_leaf(self._leaves, addresses)
        with self._lock:
            if tuple(addresses) not in self._graphs:
                self._count([path for path in groups if path in self._lazy], groups, (), ())
                graph, keys = self._graph(groups)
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

    def _graph(self, groups: Mapping[Path, list[Path]]) -> tuple[Graph, dict[Path, list[Key]]]:
        paths = [path for path in groups if path in self._lazy]
        graph = Graph([meta.select(self._leaves[path], groups[path]) for path in paths], self._kept)
        return graph, dict(zip(paths, graph.keys, strict=True))

    def _pieces(self, chunk: int, paths: Collection[Path]) -> list[Piece]:
        start, stop = self.edges[chunk : chunk + 2].tolist()
        pieces = []
        for path in paths:
            offsets = self._offsets[path]
            # An empty partition goes with the chunk after it, so that its length is checked too.
            low = min(offsets.searchsorted(start), offsets.searchsorted(start, "right") - 1)
            high = len(offsets) - 1 if stop == offsets[-1] else offsets.searchsorted(stop)
            for at in range(low, high):
                first, end = offsets[at : at + 2].tolist()
                pieces.append(Piece(path, at, end - first, max(start - first, 0), stop - first))
        return pieces

    def _survey(self, addresses: list[Path], labels: Collection[Path]) -> None:
        """Learn the columns' types and the partitions' lengths, computing as little as will do."""
        groups = by_leaf(self._leaves, addresses)
        lazy = [path for path in groups if path in self._lazy]
        heads = read_columns({at: meta.free_rows(self._leaves[at]) for at in groups}, addresses)
        dtypes: dict[Path, Any] = {}
        for path in lazy:
            dtypes |= meta.dtypes_of(self._leaves[path], path, groups[path])
        wide_labels = [at for at in labels if at in dtypes and heads[at].values.ndim == 2]
        vague = [
            at for at, dtype in dtypes.items() if at in wide_labels or not meta.tells_all(dtype)
        ]
        self._count(lazy, groups, vague, labels)
        if self._edges is None:
            self._align(groups)
        self._heads = heads | self._heads
        unseen = [address for address in vague if not len(self._heads[address])]
        for path, own in by_leaf(self._leaves, unseen).items():
            first = int(np.flatnonzero(np.diff(self._offsets[path]))[0])
            graph, keys = self._graph({path: own})
            call = partial(_survey_partition, [path], own, ())
            graph.run({0: (call, [keys[path][first]])}, lambda _, seen: self._heads.update(seen[1]))
        for address, dtype in dtypes.items():
            if not meta.has_known_categories(dtype):  # Each partition may have other ones.
                self._heads[address].categories = None

    def _count(
        self,
        paths: list[Path],
        groups: Mapping[Path, list[Path]],
        vague: Sequence[Path],
        labels: Collection[Path],
    ) -> None:
        """Find the partition lengths. One pass, if it is needed, also samples and tallies."""
        for path in paths:
            if (
                path not in self._offsets
                and (free := meta.known_lengths(self._leaves[path])) is not None
            ):
                self._offsets[path] = offsets_of(free)
        if all(path in self._offsets for path in paths):
            return
        paths = [p for p in paths if p not in self._offsets or set(groups[p]) & set(labels)]
        graph, keys = self._graph({path: groups[path] for path in paths})
        calls, needs = {}, []
        for partition in range(max(map(len, keys.values()))):
            present = [path for path in paths if partition < len(keys[path])]
            own = [address for path in present for address in groups[path]]
            sampled = [at for at in own if at in vague] if partition == 0 else []
            call = partial(_survey_partition, present, sampled, [at for at in own if at in labels])
            needs.append([keys[path][partition] for path in present])
            calls[partition] = call, needs[-1]
        graph.find_shared(needs)
        results: dict[int, Any] = {}
        with progress("Counting rows", len(calls), "partitions") as bar:

            def deliver(partition: int, result: Any) -> None:
                results[partition] = result
                bar.update()

            graph.run(calls, deliver)
        for path in paths:
            self._offsets[path] = offsets_of(
                [results[at][0][path] for at in range(len(keys[path]))]
            )
        self._heads |= results[0][1]
        tallies: dict[Path, Counter[Any]] = {}
        for _, _, counts in results.values():
            for address, count in counts.items():
                tallies.setdefault(address, Counter()).update(count)
        self._tallies |= tallies

    def _align(self, groups: Mapping[Path, list[Path]]) -> None:
        lengths = {path: int(offsets[-1]) for path, offsets in self._offsets.items()}
        lengths |= {
            at: n_rows(at, leaf) for at, leaf in self._leaves.items() if at not in self._lazy
        }
        require_rows(total := common_length(lengths))
        # The leaf with the most bytes per row sets the chunks, since it is the dearest to redo.
        paths = [path for path in groups if path in self._offsets]
        heaviest = max(
            paths, key=lambda p: meta.row_bytes(self._leaves[p], groups[p]), default=None
        )
        self._edges = np.array([0, total]) if heaviest is None else self._offsets[heaviest]


def _survey_partition(
    paths: list[Path], sampled: list[Path], tallied: Collection[Path], *partitions: Any
) -> tuple[dict[Path, int], dict[Path, Column], dict[Path, Counter[Any]]]:
    leaves = dict(zip(paths, partitions, strict=True))
    heads = read_columns({at: cut(leaf, 0, SAMPLE_ROWS) for at, leaf in leaves.items()}, sampled)
    tallies = {at: count_values(column) for at, column in read_columns(leaves, tallied).items()}
    return {path: n_rows(path, leaf) for path, leaf in leaves.items()}, heads, tallies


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
    from dask.array.core import concatenate_lookup

    return concatenate_lookup.dispatch(type(parts[0]))(parts, axis=0)
