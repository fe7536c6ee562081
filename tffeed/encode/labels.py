"""Class labels to ids and back. An ignored label has the id -1."""

from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.encode.faults import Refusal, refuse, show
from tffeed.encode.schema import Field
from tffeed.errors import DataError, listing
from tffeed.sources.column import Column
from tffeed.structure import Array, describe

MEND_GAPS = "Drop those rows, or pass ignore_label=np.nan to give them weight 0."


def is_one_hot(column: Column, field: Field) -> bool:
    """Whether a column gives this field's one label per row as a row of indicators."""
    if field.shape or column.kind != "number":
        return False
    return bool(column.rectangular().values.shape[1:] == (field.n_classes,))


def to_ids(column: Column, field: Field) -> Column:
    column = column.dense()
    if not field.shape and column.values.ndim == 2:
        return Column(_from_one_hot(column, field))
    values, count = column.values, field.n_classes or 0
    numbered = field.classes is None
    plain = numbered and values.dtype.kind in "iu" and column.missing is None
    # The common case, and masks are large: two reductions settle it.
    if plain and field.ignore is None and values.size and 0 <= values.min() <= values.max() < count:
        return Column(values.astype(field.dtype), offsets=column.offsets)
    ignored = _ignored(column, field)
    if numbered:
        if values.dtype.kind not in "iub":
            fix = "Class labels are whole numbers. For regression or soft labels, unset n_classes."
            refuse(column, (values != np.rint(values)) & ~ignored, "a fractional label", fix)
        ids, known = values, (values >= 0) & (values < np.int64(count))
        problem = f"a label outside 0..{count - 1}"
        fix = "Raise n_classes, list the values in classes, or pass it as ignore_label."
    else:
        ids, known = _look_up(column, field)
        problem = "an unknown class"
        fix = f"The classes are {listing(field.classes or ())}. Add it, or pass it as ignore_label."
    refuse(column, ~(known | ignored), problem, fix)
    encoded = np.full(values.shape, -1, field.dtype)
    np.copyto(encoded, ids, casting="unsafe", where=~ignored)
    return Column(encoded, offsets=column.offsets)


def _ignored(column: Column, field: Field) -> Array:
    gaps, ignore = column.gaps(), field.ignore
    if ignore != ignore:
        return gaps
    refuse(column, gaps, "a missing label", MEND_GAPS)
    if ignore is None:
        return gaps
    matches: Array = (
        column.values == ignore if column.words is None else _find(column, [ignore]) == 0
    )
    return matches


def _look_up(column: Column, field: Field) -> tuple[Array, Array]:
    if column.words is not None:
        ids = _find(column, field.classes)
    else:
        ids = positions_in(field.class_array, column.values)
    return ids, ids >= 0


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
    at: Array = (
        pc.index_in(column.words.cast(binary), pa.array(texts, binary)).fill_null(-1).to_numpy()
    )
    return np.asarray(at.take(column.values))


def _from_one_hot(column: Column, field: Field) -> Array:
    values, gaps = column.values, column.gaps()
    if field.ignore == field.ignore:
        refuse(column, gaps, "a missing label", MEND_GAPS)
    ignored = gaps.any(axis=1) | (values == field.ignore).all(axis=1)
    wrong = ~ignored & ((np.count_nonzero(values, axis=1) != 1) | ((values == 1).sum(axis=1) != 1))
    if wrong.any():
        row = int(wrong.argmax())
        fix = "For multi-label targets or soft labels, leave n_classes unset."
        raise Refusal("a row that is not one-hot", fix, int(wrong.sum()), row, show(values[row]))
    ids = values.argmax(axis=1)
    ignored |= field.class_array[ids] == field.ignore
    return np.where(ignored, -1, ids).astype(field.dtype)


def require_whole(values: Array, field: Field, option: str) -> None:
    """For options that take labels as classes although n_classes is not set."""
    if (
        values.dtype.kind == "f"
        and (fractions := (values % 1 > 0) & (values != field.ignore)).any()
    ):
        raise DataError(
            f"{option} needs class labels, but {describe(field.origin or field.path)} holds "
            f"{values[fractions][0]}. Bin the values first, or leave {option} out."
        )


def decode(predictions: Any, field: Field, threshold: float, name: str) -> Array:
    scores, count = np.asarray(predictions), field.n_classes
    # Two scores with no class axis could also be one row's two columns; the label's rank decides.
    if count == 2 and scores.ndim == len(field.shape) + 1:
        scores = scores[..., None]
    width = scores.shape[-1] if scores.ndim > 1 else None
    if width != count and (count, width) != (2, 1):
        raise ValueError(
            f"{name} has {count} classes, but its predictions have the shape {scores.shape}. "
            f"The last axis must hold one score per class{', or one in all' if count == 2 else ''}."
        )
    if np.isnan(scores).any():
        raise ValueError(f"The predictions for {name} hold NaN, so they name no class.")
    ids = scores.argmax(axis=-1) if width == count else (scores[..., 0] > threshold).astype(int)
    decoded: Array = field.class_array[ids]
    return decoded
