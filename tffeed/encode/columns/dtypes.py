"""Which dtype a column is fed as."""

from typing import Any

import numpy as np

from tffeed.core.column import SAMPLE_ROWS, Column
from tffeed.core.keys import KeyPath, describe
from tffeed.encode.columns.shapes import Shape

Dtype = np.dtype[Any]

_SAMPLE_BYTES = 1 << 20

FLOAT32, INT64, TEXT = np.dtype(np.float32), np.dtype(np.int64), np.dtype(object)


def is_float(dtype: Dtype) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def as_dtype(dtype: Any) -> Dtype:
    """A NumPy dtype from a NumPy or TensorFlow dtype, or its name."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes  # Comes with TensorFlow.

        dtype = ml_dtypes.bfloat16
    result: Dtype = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    return result


def parse_dtype(asked: Any) -> Dtype:
    """A value of the `dtype` option."""
    try:
        dtype = TEXT if isinstance(asked, str) and asked == "string" else as_dtype(asked)
    except TypeError:
        raise TypeError(f"dtype must be a NumPy or TensorFlow dtype, not {asked!r}.") from None
    if dtype.kind in "OUS":
        return TEXT
    if not (dtype.kind in "biuc" or is_float(dtype)):
        raise TypeError(f"TensorFlow has no dtype {dtype}. Ask for a number or text.")
    return dtype.newbyteorder("=")


def default_dtype(column: Column) -> Dtype:
    if column.kind != "number":
        return TEXT if column.kind == "text" else INT64
    dtype: Dtype = column.values.dtype.newbyteorder("=")
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize > 4 else dtype


def matrix_dtype(path: KeyPath, asked: list[Dtype | None]) -> Dtype:
    dtypes = {dtype for dtype in asked if dtype is not None} or {FLOAT32}
    dtype = dtypes.pop()
    if dtypes or dtype is TEXT or (any(own is None for own in asked) and not is_float(dtype)):
        raise ValueError(
            f"{describe(path)} becomes one matrix, which has one dtype of numbers. "
            "Pass by_column=True to give each column its own."
        )
    return dtype


def may_be_ids(column: Column, shape: Shape = ()) -> tuple[bool, ...]:
    """Whether only whole numbers were seen: along the last axis of `shape`, or once if alike."""
    dtype, width = column.values.dtype, (shape or (1,))[-1] or 1
    if column.kind != "number" or dtype.kind not in "iuf":
        return (False,)
    if dtype.kind != "f" or (width > 1 and (dtype.itemsize <= 4 or column.sparse)):
        return (dtype.kind != "f" or dtype.itemsize > 4,)  # A sample misses most sparse columns.
    head = column.take(slice(0, min(SAMPLE_ROWS, 1 + _SAMPLE_BYTES // column.row_bytes)))
    whole = head.gaps() | (head.values == np.rint(head.values))
    if whole.size % width:  # Rows of other shapes, which will be refused.
        return (False,)
    whole = whole.reshape(-1, width).all(axis=0)
    return tuple(whole.tolist() if whole.any() != whole.all() else whole[:1].tolist())
