"""How a block crosses from NumPy into the graph: the two ends of one format.

First come the rows per batch, the number of batches, and whether there are any. Then each slot
sends its values, and a padded slot adds its batches' bounds.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tffeed.core.column import Column, word_buffers
from tffeed.core.keys import Array
from tffeed.encode.outputs import Slot

Tensor = Any


def tensor_dtype(slot: Slot) -> Any:
    return tf.string if slot.dtype.hasobject else tf.as_dtype(slot.dtype)


class Wire(NamedTuple):
    slots: tuple[Slot, ...]
    # Short text goes as one string with starts and lengths, which spares a Python object a word.
    joins_text: bool

    @property
    def padded(self) -> bool:
        return any(slot.padded for slot in self.slots)

    @property
    def specs(self) -> list[Any]:
        """Of a block that was received."""
        specs = [tf.TensorSpec([], dtype) for dtype in (tf.int64, tf.int64, tf.bool)]
        for slot in self.slots:
            specs.append(tf.TensorSpec([None, *_inner_shape(slot)], tensor_dtype(slot)))
            if slot.padded:
                specs.append(tf.TensorSpec([None], tf.int64))
        return specs

    def send(self, columns: Sequence[Column], size: int, batches: int) -> list[Array]:
        sent = [np.array(size, np.int64), np.array(batches, np.int64), np.array(True)]
        for slot, column in zip(self.slots, columns, strict=True):
            sent += _joined(column) if self._joins(slot) else [column.array()]
            if column.offsets is not None:
                sent.append(np.ascontiguousarray(column.offsets[::size]))
        return sent

    def nothing(self) -> list[Array]:
        """A block of no batches."""
        sent = [np.array(1, np.int64), np.array(0, np.int64), np.array(False)]
        for slot in self.slots:
            shape = (0, *_inner_shape(slot))
            if self._joins(slot):
                sent += [np.array(b"", object), *np.zeros((2, *shape), np.int64)]
            else:
                sent.append(np.zeros(shape, slot.dtype))
            if slot.padded:
                sent.append(np.zeros(1, np.int64))
        return sent

    def receive(self, callback: Any, number: Tensor, handle: Tensor) -> list[Tensor]:
        dtypes = [tf.string if a.dtype.hasobject else tf.as_dtype(a.dtype) for a in self.nothing()]
        sent = iter(tf.numpy_function(callback, [number, handle], dtypes))
        block = [next(sent), next(sent), next(sent)]
        for slot in self.slots:
            if self._joins(slot):
                data, starts, lengths = next(sent), next(sent), next(sent)
                texts = tf.strings.substr(data, tf.reshape(starts, [-1]), tf.reshape(lengths, [-1]))
                block.append(tf.reshape(texts, tf.shape(starts)))
            else:
                block.append(next(sent))
            if slot.padded:
                block.append(next(sent))
        return block

    def cuts(self, block: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """A block's padded values, and tensors that have one row for each of its batches.

        Such a row holds a plain slot's values, and where to cut those of a padded one.
        """
        size, count, _, *rest = block
        tensors, padded, by_batch = iter(rest), [], []
        for slot in self.slots:
            values, inner = next(tensors), _inner_shape(slot)
            if slot.padded:
                padded.append(values)
                bounds = next(tensors)[:, None]
                widths = (bounds[1:] - bounds[:-1]) // size
                first, *others = [0 * widths + each for each in (size, *inner)]
                by_batch += [bounds[:-1], bounds[1:], tf.concat([first, widths, *others], 1)]
            else:
                by_batch.append(tf.reshape(values, [count, size, *inner]))
        return padded, by_batch

    def batch(self, padded: Sequence[Tensor], row: Sequence[Tensor]) -> list[Tensor]:
        """One batch by its row of `cuts`, in as few ops as will do."""
        values, own, step = iter(padded), iter(row), tf.constant([1], tf.int64)

        def cut(whole: Tensor, begin: Tensor, end: Tensor, shape: Tensor) -> Tensor:
            part = tf.raw_ops.StridedSlice(input=whole, begin=begin, end=end, strides=step)
            return tf.reshape(part, shape)

        return [
            cut(next(values), *islice(own, 3)) if slot.padded else next(own) for slot in self.slots
        ]

    def _joins(self, slot: Slot) -> bool:
        return self.joins_text and slot.dtype.hasobject


def _joined(text: Column) -> list[Array]:
    text = text.trimmed()
    data, offsets = word_buffers(text.words)
    starts, lengths = offsets.take(text.values), np.diff(offsets).take(text.values)
    return [np.array(data.tobytes(), object), starts, lengths]


def _inner_shape(slot: Slot) -> list[int]:
    return [size for size in slot.shape if size is not None]
