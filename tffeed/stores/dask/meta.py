"""What dask's metadata says of a collection, without computing any of it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tffeed.convert.kinds import is_dask
from tffeed.convert.leaves import cut, frame_labels
from tffeed.core.column import SAMPLE_ROWS
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, KeyPath, describe
from tffeed.stores.dask import internals


def by_rows(path: KeyPath, leaf: Any) -> Any:
    """A dask array with one block per range of rows; anything else unchanged."""
    if not (is_dask(leaf) and hasattr(leaf, "chunks")):
        return leaf
    if not leaf.ndim or math.isnan(math.prod(leaf.shape[1:])):
        raise DataError(
            f"{describe(path)} has the shape {leaf.shape}. It needs a first axis of rows, and "
            "known sizes on the others: call compute_chunk_sizes() on it."
        )
    if math.prod(leaf.numblocks[1:]) == 1:
        return leaf
    return leaf.rechunk(dict.fromkeys(range(1, leaf.ndim), -1), method="tasks")


def select(leaf: Any, path: KeyPath, addresses: list[Address]) -> Any:
    """A frame with only these columns, if dask can leave out the others and keep its rows."""
    if not hasattr(leaf, "divisions") or leaf.ndim == 1:
        return leaf
    labels = list(dict.fromkeys(frame_labels(leaf, path, addresses).values()))
    return leaf[labels] if internals.can_drop_columns(leaf) else leaf


def row_bytes(leaf: Any, addresses: list[Address]) -> int:
    if hasattr(leaf, "divisions"):
        return 8 * len(addresses)
    return int(math.prod(leaf.shape[1:]) * leaf.dtype.itemsize)


def free_rows(leaf: Any) -> Any:
    """Rows that cost nothing: the first of a leaf in memory, and none of a lazy one."""
    if not is_dask(leaf):
        return cut(leaf, 0, SAMPLE_ROWS)
    if hasattr(leaf, "divisions"):
        from dask.dataframe.dispatch import make_meta

        return make_meta(leaf)
    return np.empty((0, *leaf.shape[1:]), leaf.dtype)


def dtypes_of(leaf: Any, path: KeyPath, addresses: list[Address]) -> dict[Address, Any]:
    if addresses == [path]:
        return {path: leaf.dtype}
    empty = free_rows(leaf)
    return {at: empty[label].dtype for at, label in frame_labels(leaf, path, addresses).items()}


def tells_all(dtype: Any) -> bool:
    """A dtype says nothing of the size of text, or of what objects hold."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biufcmM"


def has_known_categories(dtype: Any) -> bool:
    if getattr(dtype, "categories", None) is None:
        return False
    import pandas as pd
    from dask.dataframe.utils import has_known_categories

    return bool(has_known_categories(pd.Series(dtype=dtype)))


def known_lengths(leaf: Any) -> Sequence[int] | None:
    if hasattr(leaf, "chunks"):
        return None if math.isnan(leaf.shape[0]) else leaf.chunks[0]
    return internals.stored_lengths(leaf)
