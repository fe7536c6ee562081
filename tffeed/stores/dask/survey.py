"""Learn the lengths, types and label counts of partitions, computing as little as will do."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tffeed.convert.kinds import is_dask
from tffeed.convert.leaves import by_leaf, common_length, cut, n_rows, read_columns, require_rows
from tffeed.core.column import SAMPLE_ROWS, Column, offsets_of
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, describe
from tffeed.core.progress import progress
from tffeed.core.tallies import count_values
from tffeed.encode.columns.shapes import is_blank
from tffeed.stores.dask import meta
from tffeed.stores.dask.graph import Graph
from tffeed.stores.dask.isolation import Key
from tffeed.stores.heads import head_of, telling_heads


def unpaired(name: str) -> DataError:
    return DataError(
        f"{name} cannot be paired with this dask frame by position: a merge, sort or shuffle "
        "orders its rows differently in each plan. Keep the values in a column of the frame and "
        "name it, or call .persist() on the frame first."
    )


class Survey:
    """Shared by all feeders over the same collections, so that nothing is counted twice."""

    def __init__(self, leaves: Mapping[KeyPath, Any]) -> None:
        self.leaves = {path: meta.by_rows(path, leaf) for path, leaf in leaves.items()}
        self.offsets: dict[KeyPath, Array] = {}
        self.heads: dict[Address, Column] = {}
        self.tallies: dict[Address, Counter[Any]] = {}
        self.shuffled = False  # Known once a graph has been made.
        self._kept: dict[tuple[Any, Key], Any] = {}
        if known := self._lengths():
            require_rows(common_length(known))

    @property
    def n_rows(self) -> int:
        return common_length(self._lengths())

    def graph(self, groups: Mapping[KeyPath, list[Address]]) -> Graph:
        """The tasks behind those of these columns that are lazy."""
        lazy = {at: meta.select(self.leaves[at], at, groups[at]) for at in self._lazy(groups)}
        graph = Graph(lazy, self._kept)
        self.shuffled |= bool(graph.shuffled)
        for path in groups:
            if graph.shuffled and path not in graph.shuffled:
                raise unpaired(describe(path))
        return graph

    def sample(self, addresses: list[Address], labels: Collection[Address]) -> None:
        """Find the columns' `heads`, which hold rows only where a dtype does not tell enough."""
        groups = by_leaf(self.leaves, addresses)
        heads = read_columns({at: meta.free_rows(self.leaves[at]) for at in groups}, addresses)
        dtypes: dict[Address, Any] = {}
        for path in self._lazy(groups):
            dtypes |= meta.dtypes_of(self.leaves[path], path, groups[path])
        wide_labels = [at for at in labels if at in dtypes and heads[at].values.ndim == 2]
        vague = [
            at for at, dtype in dtypes.items() if at in wide_labels or not meta.tells_all(dtype)
        ]
        self.count(groups, vague, labels)
        require_rows(self.n_rows)
        self.heads = heads | self.heads
        unseen = [at for at in vague if not len(self.heads[at]) or is_blank(self.heads[at])]
        for path, own in by_leaf(self.leaves, unseen).items():
            partitions = np.flatnonzero(np.diff(self.offsets[path])).tolist()
            self.heads |= telling_heads(own, partitions, partial(self._heads, path))
        for address, dtype in dtypes.items():
            if not meta.has_known_categories(dtype):  # Each partition may have other ones.
                self.heads[address].categories = None

    def _heads(self, path: KeyPath, at: int, own: Sequence[Address]) -> dict[Address, Column]:
        graph = self.graph({path: list(own)})
        call = partial(_survey_partition, [path], list(own), ())
        heads: dict[Address, Column] = graph.result(call, [graph.keys[path][at]])[1]
        return heads

    def count(
        self,
        groups: Mapping[KeyPath, list[Address]],
        vague: Sequence[Address] = (),
        labels: Collection[Address] = (),
    ) -> None:
        """Find the partition lengths. One pass, if it is needed, also samples and tallies."""
        paths = self._lazy(groups)
        for path in [path for path in paths if path not in self.offsets]:
            if (free := meta.known_lengths(self.leaves[path])) is not None:
                self.offsets[path] = offsets_of(free)
        if all(path in self.offsets for path in paths):
            return
        paths = [p for p in paths if p not in self.offsets or set(groups[p]) & set(labels)]
        graph = self.graph({path: groups[path] for path in paths})
        calls, keys = {}, graph.keys
        for partition in range(max(map(len, keys.values()))):
            present = [path for path in paths if partition < len(keys[path])]
            own = [address for path in present for address in groups[path]]
            sampled = [at for at in own if at in vague] if partition == 0 else []
            call = partial(_survey_partition, present, sampled, [at for at in own if at in labels])
            calls[partition] = call, [keys[path][partition] for path in present]
        graph.find_shared([needs for _, needs in calls.values()])
        results: dict[int, Any] = {}
        with progress("Counting rows", len(calls), "partitions") as bar:

            def deliver(partition: int, result: Any) -> None:
                results[partition] = result
                bar.update()

            graph.run(calls, deliver)
        for path in paths:
            self.offsets[path] = offsets_of([results[at][0][path] for at in range(len(keys[path]))])
        self.heads |= results[0][1]
        tallies: dict[Address, Counter[Any]] = {}
        for _, _, counts in results.values():
            for address, count in counts.items():
                tallies.setdefault(address, Counter()).update(count)
        self.tallies |= tallies

    def _lazy(self, paths: Iterable[KeyPath]) -> list[KeyPath]:
        return [path for path in paths if is_dask(self.leaves[path])]

    def _lengths(self) -> dict[KeyPath, int]:
        """The rows of each leaf, as far as they are known."""
        counted = {path: int(offsets[-1]) for path, offsets in self.offsets.items()}
        return counted | {
            path: n_rows(path, leaf)
            for path, leaf in self.leaves.items()
            if not is_dask(leaf) or (hasattr(leaf, "chunks") and not math.isnan(leaf.shape[0]))
        }


def _survey_partition(
    paths: list[KeyPath], sampled: list[Address], tallied: Collection[Address], *partitions: Any
) -> tuple[dict[KeyPath, int], dict[Address, Column], dict[Address, Counter[Any]]]:
    leaves = dict(zip(paths, partitions, strict=True))
    heads = read_columns({at: cut(leaf, 0, SAMPLE_ROWS) for at, leaf in leaves.items()}, sampled)
    blank = read_columns(leaves, [at for at in sampled if is_blank(heads[at])])
    heads |= {at: head_of(column) for at, column in blank.items()}
    tallies = {at: count_values(column) for at, column in read_columns(leaves, tallied).items()}
    return {path: n_rows(path, leaf) for path, leaf in leaves.items()}, heads, tallies
