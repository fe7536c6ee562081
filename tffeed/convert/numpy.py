"""Columns from NumPy arrays, memmaps, masked arrays and whatever converts to them."""

import mmap
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.convert.cells import from_cells
from tffeed.convert.text import from_text
from tffeed.core.column import Column


def from_array(leaf: Any) -> Column:
    leaf = np.asanyarray(leaf)  # A netCDF variable converts to a masked array.
    array = np.asarray(leaf)
    if array.dtype.kind in "OUT":
        column = from_cells(array.ravel().tolist())
    elif array.dtype.kind == "S" or array.dtype.type is np.void:
        # Item by item, as NumPy reads them: Arrow would cut each at its first zero byte.
        column = from_text(pa.array(array.ravel().tolist(), pa.large_binary()))
    else:
        column = Column(array)
    if array.ndim > 1 and column.values is not array:
        column = column.rectangular()
        if column.offsets is not None:
            return from_cells(array.tolist())
        column = column.reshaped(array.shape + column.values.shape[1:])
    if np.ma.is_masked(leaf):
        if column.values.shape != array.shape:
            return from_cells(leaf.tolist())
        mask = np.ma.getmaskarray(leaf)
        column.missing = mask if column.missing is None else mask | column.missing
    return column


def is_mapped(values: Any) -> bool:
    """Whether reading these values may mean reading a file."""
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, mmap.mmap)
