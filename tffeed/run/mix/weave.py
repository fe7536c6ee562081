"""Put the rows of several members in their places in one block."""

from collections.abc import Iterable, Mapping

import numpy as np

from tffeed.core.buffers import empty
from tffeed.core.column import Column, concat
from tffeed.core.keys import Array, KeyPath
from tffeed.core.rows import Rows

_SHORT_ROW = 1024  # In bytes.


def weave(pieces: Iterable[Rows], places: Array, absent: Mapping[KeyPath, Array]) -> Rows:
    """Row i of the pieces goes to `places[i]`. `absent` has a row for fields that some lack."""
    n, done = len(places), 0
    positions = np.empty(n, np.int64)
    dense = {path: np.repeat(row[None], n, axis=0) for path, row in absent.items()}
    others: dict[KeyPath, list[Column]] = {}
    for rows in pieces:
        own, done = places[done : done + rows.size], done + rows.size
        positions[own] = rows.positions
        for path, column in rows.columns.items():
            if column.offsets is not None or column.words is not None:
                others.setdefault(path, []).append(column)
                continue
            values = column.dense().values
            if rows.size == n:  # One piece is the whole block.
                dense[path] = values
                continue
            if path not in dense:
                dense[path] = empty((n, *values.shape[1:]), values.dtype)
            if values.size:
                _as_items(dense[path])[own] = _as_items(np.asarray(values, dense[path].dtype, "C"))
    columns = {path: Column(values) for path, values in dense.items()}
    if others:
        back = np.empty_like(places)
        back[places] = np.arange(n)
        columns |= {path: concat(own).take(back) for path, own in others.items()}
    return Rows(columns, positions)


def _as_items(values: Array) -> Array:
    """NumPy moves short rows faster as single values, but may hold the GIL while it does."""
    flat = values.reshape(len(values), -1)
    if flat.shape[1] == 1:
        return flat[:, 0]
    return flat.view(f"V{flat[0].nbytes}")[:, 0] if flat[0].nbytes < _SHORT_ROW else flat
