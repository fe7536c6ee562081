"""How a block crosses from NumPy into the graph: the two ends of one format.

First come the rows per batch, the number of batches, and whether there are any. Then each slot
sends its values; text goes as one string of bytes with starts and lengths, and a padded slot adds
its batches' bounds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tffeed.core.column import Column, word_buffers
from tffeed.core.keys import Array
from tffeed.encode.outputs import Slot

Tensor = Any


def tensor_dtype(slot: Slot) -> Any:
    return tf.string if slot.dtype.hasobject else tf.as_dtype(slot.dtype)


def send(columns: Sequence[Column], size: int, batches: int) -> list[Array]:
    wire = [np.array(size, np.int64), np.array(batches, np.int64), np.array(True)]
    for column in columns:
        if column.words is None:
            wire.append(column.values)
        else:
            column = column.trimmed()
            data, offsets = word_buffers(column.words)
            starts, lengths = offsets.take(column.values), np.diff(offsets).take(column.values)
            wire += [np.array(data.tobytes(), object), starts, lengths]
        if column.offsets is not None:
            wire.append(np.ascontiguousarray(column.offsets[::size]))
    return wire


def nothing(slots: Sequence[Slot]) -> list[Array]:
    """A block of no batches."""
    wire = [np.array(1, np.int64), np.array(0, np.int64), np.array(False)]
    for slot in slots:
        shape = (0, *_inner_shape(slot))
        if slot.dtype.hasobject:
            wire += [np.array(b"", object), np.zeros(shape, np.int64), np.zeros(shape, np.int64)]
        else:
            wire.append(np.zeros(shape, slot.dtype))
        if slot.padded:
            wire.append(np.zeros(1, np.int64))
    return wire


def receive(callback: Any, slots: Sequence[Slot], number: Tensor, handle: Tensor) -> list[Tensor]:
    """The next block as tensors of `block_specs`."""
    dtypes = [tf.string if a.dtype.hasobject else tf.as_dtype(a.dtype) for a in nothing(slots)]
    wire = iter(tf.numpy_function(callback, [number, handle], dtypes))
    block = [next(wire), next(wire), next(wire)]
    for slot in slots:
        if slot.dtype.hasobject:
            data, starts, lengths = next(wire), next(wire), next(wire)
            texts = tf.strings.substr(data, tf.reshape(starts, [-1]), tf.reshape(lengths, [-1]))
            block.append(tf.reshape(texts, tf.shape(starts)))
        else:
            block.append(next(wire))
        if slot.padded:
            block.append(next(wire))
    return block


def block_specs(slots: Sequence[Slot]) -> list[Any]:
    specs = [tf.TensorSpec([], dtype) for dtype in (tf.int64, tf.int64, tf.bool)]
    for slot in slots:
        specs.append(tf.TensorSpec([None, *_inner_shape(slot)], tensor_dtype(slot)))
        if slot.padded:
            specs.append(tf.TensorSpec([None], tf.int64))
    return specs


def batch_of(block: Sequence[Tensor], number: Tensor, slots: Sequence[Slot]) -> list[Tensor]:
    """One batch of a block."""
    size, _, _, *rest = block
    tensors, batch = iter(rest), []
    for slot in slots:
        values = next(tensors)
        if slot.padded:
            bounds = next(tensors)
            start, stop = bounds[number], bounds[number + 1]
            shape = [size, (stop - start) // size, *_inner_shape(slot)]
            batch.append(tf.reshape(values[start:stop], shape))
        else:
            batch.append(values[number * size : (number + 1) * size])
    return batch


def _inner_shape(slot: Slot) -> list[int]:
    return [size for size in slot.shape if size is not None]
