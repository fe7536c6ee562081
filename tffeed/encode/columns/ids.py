"""Raw class labels to ids. An ignored label has the id -1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.errors import listing
from tffeed.core.keys import Array
from tffeed.core.lazy import lazy
from tffeed.encode.columns.dtypes import Dtype
from tffeed.encode.columns.faults import Refusal, refuse, show

MEND_GAPS = "Drop those rows, or pass ignore_label=np.nan to give them weight 0."
_MEND_FRACTIONS = "Class labels are whole numbers. For regression or soft labels, unset n_classes."


@dataclass(frozen=True)
class Numbering:
    count: int
    classes: tuple[Any, ...] | None  # None if the labels are their own ids.
    ignore: Any
    dtype: Dtype

    @lazy
    def values(self) -> Array:
        classes = self.classes or range(self.count)
        if isinstance(classes[0], str | bytes):
            return np.array(classes, object)
        unsigned = all(type(value) is int and 0 <= value < 2**64 for value in classes)
        return np.array(classes, np.uint64 if unsigned and max(classes) >> 63 else None)

    def of(self, column: Column) -> Array:
        values, count, is_text = column.values, self.count, column.words is not None
        are_ids = self.classes is None and self.ignore is None
        plain = are_ids and values.dtype.kind in "iu" and column.missing is None
        # The common case, and masks are large: two reductions settle it.
        if plain and values.size and 0 <= values.min() <= values.max() < count:
            return np.asarray(values.astype(self.dtype))
        ignored = self._gaps(column)
        if self.ignore is not None and self.ignore == self.ignore:
            ignored = _find(column, [self.ignore]) == 0 if is_text else values == self.ignore
        if self.classes is None:
            if values.dtype.kind not in "iub":
                fractional = (values != np.rint(values)) & ~ignored
                refuse(column, fractional, "a fractional label", _MEND_FRACTIONS)
            ids, known = values, (values >= 0) & (values < np.int64(count))
            problem = f"a label outside 0..{count - 1}"
            fix = "Raise n_classes, list the values in classes, or pass it as ignore_label."
        else:
            ids = _find(column, self.classes) if is_text else positions_in(self.values, values)
            known, problem = ids >= 0, "an unknown class"
            fix = f"The classes are {listing(self.classes)}. Add it, or pass it as ignore_label."
        refuse(column, ~(known | ignored), problem, fix)
        encoded = np.full(values.shape, -1, self.dtype)
        np.copyto(encoded, ids, casting="unsafe", where=~ignored)
        return encoded

    def of_one_hot(self, column: Column) -> Array:
        values = column.values
        ignored = self._gaps(column).any(axis=1) | (values == self.ignore).all(axis=1)
        one_hot = (np.count_nonzero(values, axis=1) == 1) & ((values == 1).sum(axis=1) == 1)
        if (wrong := ~(one_hot | ignored)).any():
            row = int(wrong.argmax())
            fix = "Pass multi_label=True, or for soft labels leave n_classes unset."
            raise Refusal(
                "a row that is not one-hot", fix, int(wrong.sum()), row, show(values[row])
            )
        ids = values.argmax(axis=1)
        return np.where(ignored | (self.values[ids] == self.ignore), -1, ids).astype(self.dtype)

    def _gaps(self, column: Column) -> Array:
        """Missing labels, which only ignore_label=np.nan allows."""
        gaps = column.gaps()
        if self.ignore == self.ignore:
            refuse(column, gaps, "a missing label", MEND_GAPS)
        return gaps


def positions_in(keys: Array, values: Array) -> Array:
    """Where each value stands in `keys`, or -1."""
    if values.dtype.kind == "f" == keys.dtype.kind:
        keys = keys.astype(values.dtype)  # 0.1 is another number in float32.
    elif {values.dtype.kind, keys.dtype.kind} == {"i", "u"}:  # NumPy may compare those as floats.
        at = positions_in(keys.astype(np.int64), values.astype(np.int64))
        return np.where((keys[at] < 0) == (values < 0), at, -1)
    order = np.argsort(keys)
    at = order[np.searchsorted(keys[order], values).clip(max=len(keys) - 1)]
    return np.where(keys[at] == values, at, -1)


def _find(column: Column, texts: Any) -> Array:
    import pyarrow.compute as pc

    column, binary = column.compact(), pa.large_binary()
    found = pc.index_in(column.words.cast(binary), pa.array(texts, binary))
    return np.asarray(found.fill_null(-1).to_numpy().take(column.values))
