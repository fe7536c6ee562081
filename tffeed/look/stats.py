"""Statistics of encoded rows, from one pass in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tffeed.core.keys import Array, KeyPath, describe, rebuild
from tffeed.encode.codecs import Classes, Codec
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


class _Moments:
    """Blocks are merged by their means and squared deviations, which large offsets do not upset."""

    def __init__(self, field: Codec) -> None:
        self._width = (field.fixed_shape or (1,))[-1]
        self._field = field
        self._seen = 0
        self._count = np.zeros(self._width, np.int64)
        self._mean, self._squares = np.zeros(self._width), np.zeros(self._width)
        self._min, self._max = np.full(self._width, np.nan), np.full(self._width, np.nan)

    def add(self, block: Array) -> None:
        if not block.size:
            return
        # One long row per position: NumPy reduces a short last axis slowly.
        values = np.array(block.reshape(-1, self._width).T, np.float64, order="C")
        if (ignored := self._field.ignored(block)) is not None:
            values[ignored.reshape(-1, self._width).T] = np.nan
        self._seen += values.shape[1]
        self._min = np.fmin(self._min, np.fmin.reduce(values, axis=1))
        self._max = np.fmax(self._max, np.fmax.reduce(values, axis=1))
        gaps = np.isnan(values)
        count = values.shape[1] - np.count_nonzero(gaps, axis=1)
        with np.errstate(invalid="ignore"):  # Infinite values have no variance.
            values[gaps] = 0
            mean = values.sum(axis=1) / np.maximum(count, 1)
            values -= mean[:, None]
            values[gaps] = 0
            shift, share = mean - self._mean, count / np.maximum(self._count + count, 1)
            self._squares += np.einsum("ij,ij->i", values, values) + shift**2 * self._count * share
            self._mean += shift * share
        self._count += count

    def result(self) -> NumberStats:
        count = np.where(self._count > 0, self._count, np.nan)
        mean, variance = np.where(self._count > 0, self._mean, np.nan), self._squares / count
        return NumberStats(
            self._count, self._seen - self._count, mean, variance, self._min, self._max
        )


class _ClassCounts:
    def __init__(self, field: Classes) -> None:
        self._classes = field.class_array.tolist()
        self._counts = np.zeros(len(self._classes) + 1, np.int64)

    def add(self, ids: Array) -> None:
        self._counts += np.bincount(ids.ravel().astype(np.intp) + 1, minlength=len(self._counts))

    def result(self) -> ClassStats:
        missing, *counts = self._counts.tolist()
        return ClassStats(dict(zip(self._classes, counts, strict=True)), sum(counts), missing)


class _Count:
    def __init__(self, field: Codec) -> None:
        self._count = 0

    def add(self, codes: Array) -> None:
        self._count += codes.size

    def result(self) -> TextStats:
        return TextStats(self._count)


def compute_stats(recipe: Recipe) -> Stats:
    if recipe.store.access == Access.ONCE:
        raise ValueError("stats() would use up this one-shot stream. Use feeder.cache().stats().")
    fields = [field for field in recipe.fields.values() if field.path[0] != "weight"]
    totals = {field.path: _accumulator(field) for field in fields}
    for rows in scan(recipe, list(totals), "Statistics"):
        for path, total in totals.items():
            total.add(rows.columns[path].values)
    return Stats(fields, {path: total.result() for path, total in totals.items()})


def _accumulator(field: Codec) -> _Moments | _ClassCounts | _Count:
    if isinstance(field, Classes):
        return _ClassCounts(field)
    return _Count(field) if field.numpy_dtype.kind in "Oc" else _Moments(field)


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
