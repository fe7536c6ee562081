"""Statistics of encoded rows, from one pass in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tffeed.core.keys import Array, KeyPath, describe, rebuild
from tffeed.encode.codecs import Classes, Codec
from tffeed.encode.prepare.totals import Moments
from tffeed.look.table import Table
from tffeed.run.recipe import Recipe
from tffeed.run.scan import scan
from tffeed.stores.base import Access

_HEADER = ("key", "count", "missing", "mean", "std", "min", "max")


@dataclass
class NumberStats:
    """One value for each position of a leaf's last axis. NaN and ignored labels are `missing`."""

    count: Array
    missing: Array
    mean: Array
    variance: Array
    min: Array
    max: Array


@dataclass
class ClassStats:
    """How often each class occurs, in id order. Ignored labels are `missing`."""

    class_counts: dict[Any, int]
    count: int
    missing: int


@dataclass
class TextStats:
    count: int


class Stats(Table):
    """`x` and `y` mirror the data's structure, with statistics in place of each leaf."""

    def __init__(self, fields: Sequence[Codec], leaves: dict[KeyPath, Any]) -> None:
        self.x, self.y = rebuild(leaves, "x"), rebuild(leaves, "y")
        rows = [row for field in fields for row in _table_rows(field, leaves[field.path])]
        super().__init__("Statistics before hooks", _HEADER, rows)


class _Numbers:
    def __init__(self, field: Codec) -> None:
        self._field, self._width = field, (field.fixed_shape or (1,))[-1]
        self._moments = Moments(self._width)

    def add(self, block: Array) -> None:
        if (ignored := self._field.ignored(block)) is not None:
            block = np.where(ignored, np.nan, block.astype(np.float64))
        if block.size:
            self._moments.add(block.reshape(-1, self._width))

    def result(self) -> NumberStats:
        own = self._moments
        mean = np.where(own.count > 0, own.mean, np.nan)
        return NumberStats(own.count, own.missing, mean, own.variance, own.min, own.max)


class _ClassCounts:
    def __init__(self, field: Classes) -> None:
        self._field, self._counts = field, np.zeros(field.n_classes, np.int64)
        self._count = self._missing = 0

    def add(self, labels: Array) -> None:
        counts, count, missing = self._field.class_counts(labels)
        self._counts += counts
        self._count, self._missing = self._count + count, self._missing + missing

    def result(self) -> ClassStats:
        pairs = zip(self._field.class_array.tolist(), self._counts.tolist(), strict=True)
        return ClassStats(dict(pairs), self._count, self._missing)


class _Count:
    def __init__(self) -> None:
        self._count = 0

    def add(self, codes: Array) -> None:
        self._count += codes.size

    def result(self) -> TextStats:
        return TextStats(self._count)


def compute_stats(recipe: Recipe) -> Stats:
    recipe.require_learnt()
    if recipe.store.access == Access.ONCE:
        raise ValueError("stats() would use up this one-shot stream. Use feeder.cache().stats().")
    fields = [field for field in recipe.fields.values() if field.path[0] != "weight"]
    totals = {field.path: _accumulator(field) for field in fields}
    for rows in scan(recipe, list(totals), "Statistics"):
        for path, total in totals.items():
            total.add(rows.columns[path].values)
    return Stats(fields, {path: total.result() for path, total in totals.items()})


def _accumulator(field: Codec) -> _Numbers | _ClassCounts | _Count:
    if isinstance(field, Classes):
        return _ClassCounts(field)
    return _Count() if field.numpy_dtype.kind in "Oc" else _Numbers(field)


def _table_rows(field: Codec, stats: Any) -> list[list[str]]:
    name, blank = describe(field.path), [""] * 4
    if isinstance(stats, TextStats):
        return [[name, f"{stats.count:,}", "0", *blank]]
    if isinstance(stats, ClassStats):
        classes = [[f"{name} = {c!r}", f"{n:,}", "", *blank] for c, n in stats.class_counts.items()]
        return [[name, f"{stats.count:,}", f"{stats.missing:,}", *blank], *classes]
    width = len(stats.count)
    names = [f"{name}[{key!r}]" for key in field.columns or range(width)]
    numbers = np.stack([stats.mean, np.sqrt(stats.variance), stats.min, stats.max], axis=1)
    return [
        [
            names[at] if field.columns or width > 1 else name,
            f"{stats.count[at]:,}",
            f"{stats.missing[at]:,}",
        ]
        + [f"{number:.5g}" for number in numbers[at]]
        for at in range(width)
    ]
