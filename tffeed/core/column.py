"""The one form that data takes between a source and a batch, whatever library it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.core.buffers import empty
from tffeed.core.deferred import Deferred
from tffeed.core.gather import gather
from tffeed.core.keys import Array

Positions = Array | slice

ALL = slice(0, None)
SAMPLE_ROWS = 10_000  # What a column's type and shape are learnt from.
TIMES = ("time", "duration")  # The kinds that are fed as nanoseconds.
LONG_TEXT_BYTES = 512  # From here on, copying a word costs more than a Python object for it.


@dataclass(slots=True, eq=False)
class Column:
    """The rows of one leaf or one frame column.

    Attributes:
        values: An array, CSR matrix or `Deferred` of numbers or times. With `words`, codes into
            them. Cells that fit no common type stay as objects, for encode to report.
        missing: True where a value is absent. NaN and NaT need no entry here.
        words: The text that `values` points into.
        offsets: If set, row i is `values[offsets[i]:offsets[i + 1]]`.
        categories: The declared values of a categorical.
        strings: The words as `bytes` objects, if those are kept.
        zone: The time zone of dates. `values` holds them in UTC.
    """

    values: Any
    missing: Array | None = None
    words: Any = None
    offsets: Array | None = None
    categories: list[Any] | None = None
    strings: Array | None = None
    zone: str | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0]) if self.offsets is None else len(self.offsets) - 1

    @property
    def kind(self) -> str:
        if self.words is not None:
            return "text"
        return {"M": "time", "m": "duration", "O": "mixed"}.get(self.values.dtype.kind, "number")

    @property
    def sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def lengths(self) -> Array:
        assert self.offsets is not None
        return np.diff(self.offsets)

    @property
    def row_bytes(self) -> int:
        """The mean size of a row once it is dense."""
        cell = self.values.dtype.itemsize
        if self.words is not None:
            cell += 24 + self.words.nbytes // max(1, len(self.words))
        return int(cell * np.prod(self.values.shape, dtype=float) / max(1, len(self))) + 1

    def gaps(self) -> Array:
        """True for each value that is missing in any way."""
        if self.values.dtype.kind in "iubO":
            return np.zeros(self.values.shape, bool) if self.missing is None else self.missing
        values = self.dense().values
        undefined: Array = values != values
        return undefined if self.missing is None else undefined | self.missing

    def take(self, rows: Positions) -> "Column":
        """The given rows: a view for a slice, a copy for positions (which must be in range)."""
        offsets = self.offsets
        if offsets is not None:
            if isinstance(rows, slice):
                start, stop, _ = rows.indices(len(self))
                rows = slice(offsets[start], offsets[stop])
                offsets = offsets[start : stop + 1] - offsets[start]
            else:
                starts = offsets[rows]
                lengths = offsets[rows + 1] - starts
                rows, offsets = ranges(starts, lengths), offsets_of(lengths)
        missing = None if self.missing is None else self.missing[rows]
        return self._with(gather(self.values, rows), missing, offsets)

    def after(self, count: int) -> "Column":
        """All but the first rows. Deferred ones stay so."""
        if isinstance(self.values, Deferred):
            return Column(self.values.after(count))
        return self.take(slice(count, len(self)))

    def dense(self) -> "Column":
        return Column(self.values.toarray()) if self.sparse else self

    def copy(self) -> "Column":
        """With values of its own, in rows."""
        values = empty(self.values.shape, self.values.dtype)
        values[...] = self.values
        return self._with(values, self.missing, self.offsets)

    def reshaped(self, shape: tuple[int, ...], offsets: Array | None = None) -> "Column":
        """The same values in another layout."""
        missing = None if self.missing is None else self.missing.reshape(shape)
        return self._with(self.values.reshape(shape), missing, offsets)

    def _with(self, values: Any, missing: Array | None, offsets: Array | None) -> "Column":
        return Column(
            values, missing, self.words, offsets, self.categories, self.strings, self.zone
        )

    def rectangular(self) -> "Column":
        """Without offsets if all rows are equally long, else unchanged."""
        if self.offsets is None:
            return self
        lengths = self.lengths
        width = int(lengths[0]) if len(lengths) else 0
        if (lengths != width).any():
            return self
        return self.reshaped((len(self), width, *self.values.shape[1:]))

    def ragged(self) -> "Column":
        """With offsets over the rows' first axis, if they have one."""
        if self.offsets is not None or self.values.ndim < 2 or self.sparse:
            return self
        n, width, *rest = self.values.shape
        return self.reshaped((n * width, *rest), np.arange(n + 1) * width)

    def compact(self) -> "Column":
        """Holding no more words than values, so that work on the words is bounded by the rows."""
        if self.words is None or len(self.words) <= self.values.size:
            return self
        codes = np.arange(self.values.size).reshape(self.values.shape)
        words = self.words.take(self.values.ravel())
        return Column(codes, self.missing, words, self.offsets, self.categories)

    def trimmed(self) -> "Column":
        """Like `compact`, but words that lie together are not copied, and keep the rest alive."""
        if self.values.size:
            low, high = int(self.values.min()), int(self.values.max())
            if high - low < self.values.size:
                words = self.words[low : high + 1]
                return Column(self.values - low, self.missing, words, self.offsets, self.categories)
        return self.compact()

    def array(self) -> Array:
        """The values, with text as bytes objects."""
        if self.words is None:
            return np.asarray(self.values)
        column = self.trimmed().with_strings() if self.strings is None else self
        assert column.strings is not None
        return np.asarray(column.strings.take(column.values))

    def with_strings(self) -> "Column":
        strings = self.words.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        return replace(self, strings=strings)


def offsets_of(lengths: Any) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """All of `range(start, start + length)`, one after another."""
    offsets = offsets_of(lengths)
    positions: Array = np.repeat(starts - offsets[:-1], lengths)
    positions += np.arange(offsets[-1])
    return positions


def word_buffers(words: Any) -> tuple[Array, Array]:
    """Words as all their bytes, and the offsets between them."""
    if not len(words):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, offsets, data = words.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(words) + 1, 8 * words.offset)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def nest(items: Column, lengths: Array, absent: Array) -> Column:
    """Group items into rows of the given lengths. Absent rows become rows of missing values."""
    if absent.any():
        present = lengths[~absent]
        width = present[0] if present.min() == present.max() and present[0] else 1
        lengths = np.where(absent, width, lengths)
        real = np.repeat(~absent, lengths)
        values = np.zeros((len(real), *items.values.shape[1:]), items.values.dtype)
        missing = np.ones(values.shape, bool)
        values[real] = items.values
        missing[real] = False if items.missing is None else items.missing
        items = Column(values, missing, items.words)
    return Column(items.values, items.missing, items.words, offsets_of(lengths))


def decoded(codes: Array, dictionary: Column, categories: list[Any]) -> Column:
    """A categorical's values. Negative codes are missing."""
    missing = codes < 0
    if not len(dictionary):
        return Column(np.full(len(codes), np.nan))
    if missing.any():
        column = dictionary.take(np.maximum(codes, 0))
        if column.offsets is not None:
            missing = missing.repeat(column.lengths)
        column.missing = missing if column.missing is None else missing | column.missing
    else:
        column = dictionary.take(codes)
    column.categories = categories
    return column


def concat(columns: Sequence[Column]) -> Column:
    """Join encoded columns of one field: they are dense or deferred, and have nothing missing."""
    first = columns[0]
    if len(columns) == 1:
        return first
    words, parts = first.words, [column.values for column in columns]
    if any(isinstance(part, Deferred) for part in parts):
        return Column(Deferred.joined(parts))
    if any(column.words is not words for column in columns):
        columns = [column.compact() for column in columns]
        starts = offsets_of([len(column.words) for column in columns])
        parts = [c.values.astype(np.int64) + at for c, at in zip(columns, starts, strict=False)]
        words = pa.concat_arrays([column.words.cast(pa.large_binary()) for column in columns])
    dtype = np.result_type(*{part.dtype for part in parts})
    out = empty((sum(map(len, parts)), *parts[0].shape[1:]), dtype)
    offsets = None
    if first.offsets is not None:
        offsets = offsets_of(np.concatenate([column.lengths for column in columns]))
    return Column(np.concatenate(parts, out=out), None, words, offsets)


def owned(column: Column, origin: Column) -> Column:
    """The column, copied if it is a view of `origin`."""
    is_view = not origin.sparse and np.may_share_memory(column.values, origin.values)
    return column.copy() if is_view else column
