"""Rows of varying length as batches of equally long ones."""

import numpy as np

from tffeed.core.buffers import empty
from tffeed.core.column import Column, offsets_of
from tffeed.core.keys import Array
from tffeed.core.pad import Pad
from tffeed.encode.columns.casts import with_word


def padded(column: Column, how: Pad, batch_size: int, limit: int | None) -> tuple[Column, Array]:
    """Each batch's rows equally long, and which positions are real."""
    lengths, pad = column.lengths, how.value
    longest = lengths.reshape(-1, batch_size).max(axis=1) if batch_size else lengths
    widths = how.widths(longest, limit).repeat(batch_size)
    offsets, words, dtype = offsets_of(widths), None, column.values.dtype
    if column.words is not None:
        assert isinstance(pad, str | bytes)
        column, dtype = column.compact(), np.dtype(np.int64)
        words, pad = with_word(column.words, pad)
    values = empty((int(offsets[-1]), *column.values.shape[1:]), dtype)
    values.fill(pad)
    # Each row is a stretch of real positions and one of padding.
    order = slice(None, None, 1 if how.side == "right" else -1)
    stretches = np.stack([lengths, widths - lengths][order], axis=1)
    real = np.tile([True, False][order], len(lengths)).repeat(stretches.ravel())
    values[real] = column.values
    return Column(values, None, words, offsets), real
