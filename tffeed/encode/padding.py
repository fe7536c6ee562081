"""Rows of varying length as batches of equally long ones."""

import numpy as np

from tffeed.core.column import Column, offsets_of, ranges
from tffeed.core.keys import Array
from tffeed.core.machine import empty
from tffeed.encode.casts import with_word


def padded(column: Column, pad: object, batch_size: int) -> tuple[Column, Array]:
    """Each batch's rows as long as its longest, and which positions are real."""
    lengths = column.lengths
    widths = (
        lengths.reshape(-1, batch_size).max(axis=1).repeat(batch_size) if batch_size else lengths
    )
    offsets, words, dtype = offsets_of(widths), None, column.values.dtype
    if column.words is not None:
        assert isinstance(pad, str | bytes)
        column, dtype = column.compact(), np.dtype(np.int64)
        words, pad = with_word(column.words, pad)
    values = empty((int(offsets[-1]), *column.values.shape[1:]), dtype)
    values.fill(pad)
    positions, real = ranges(offsets[:-1], lengths), np.zeros(len(values), bool)
    values[positions], real[positions] = column.values, True
    return Column(values, None, words, offsets), real
