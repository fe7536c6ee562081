"""Columns from pandas series of every back end."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tffeed.convert.arrow import from_arrow
from tffeed.convert.cells import zone_name
from tffeed.convert.numpy import from_array
from tffeed.core.column import Column, decoded
from tffeed.core.deferred import Deferred
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, KeyPath, describe


def from_pandas(leaf: Any) -> Column:
    """A column from a series, an index or an extension array."""
    if isinstance(leaf, pd.MultiIndex):
        return from_array(leaf)
    dtype, array = leaf.dtype, getattr(leaf, "array", leaf)
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        if isinstance(categories, pd.IntervalIndex):  # The bins of pd.cut.
            categories = categories.astype(str)
        return decoded(array.codes, from_pandas(categories), categories.tolist())
    if isinstance(dtype, pd.SparseDtype) and array.npoints < len(array):
        rest = np.asarray(pd.arrays.SparseArray([dtype.fill_value], dtype=dtype))
        if rest.dtype.kind in "biuf":
            at = array.sp_index.to_int_index().indices.astype(np.int64)
            values = np.append(array.sp_values, rest)
            return Column(Deferred.of(partial(_sparse_rows, at, values), array.shape, values.dtype))
    if isinstance(dtype, pd.PeriodDtype):
        return from_pandas(array.to_timestamp())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Column(np.asarray(array.tz_convert(None)), zone=zone_name(dtype.tz))
    if isinstance(dtype, pd.IntervalDtype) or not hasattr(array, "__arrow_array__"):
        return from_array(leaf)
    try:
        return from_arrow(pa.array(array))
    except UnicodeEncodeError:  # As objects, the cell at fault gets named.
        return from_array(leaf)


def _sparse_rows(at: Array, values: Array, rows: Array) -> Array:
    """`values` has one for each position in `at`, and last the one for all other rows."""
    if not (rows[:-1] < rows[1:]).all():
        distinct, back = np.unique(rows, return_inverse=True)
        return _sparse_rows(at, values, distinct).take(back)
    out = np.full(len(rows), values[-1])
    if len(rows):  # Each stored value is looked up, as there are few.
        stored = slice(*at.searchsorted((rows[0], rows[-1] + 1)))
        found = rows.searchsorted(at[stored])
        taken = rows[found] == at[stored]
        out[found[taken]] = values[stored][taken]
    return out


def check_indexes(leaves: Mapping[KeyPath, Any], first_row: int) -> None:
    """Rows are paired by position, so pandas objects that disagree on their index are refused."""
    indexes = [(p, v.index) for p, v in leaves.items() if isinstance(v, pd.DataFrame | pd.Series)]
    for path, index in indexes[1:]:
        first_path, first = indexes[0]
        if index.equals(first):
            continue
        for row, (a, b) in enumerate(zip(first, index, strict=True), first_row):
            if not pd.Index([a], dtype=object).equals(pd.Index([b], dtype=object)):
                raise DataError(
                    f"{describe(first_path)} and {describe(path)} have different indexes: row "
                    f"{row} is {a!r} in one and {b!r} in the other. Align them with .loc or "
                    ".reindex, or pair them by position with .to_numpy()."
                )
