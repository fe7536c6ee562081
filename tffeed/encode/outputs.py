"""Finish encoded rows into what a model takes: padded, one-hot, and with their weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.keys import KeyPath
from tffeed.core.pad import Pad
from tffeed.encode.codecs import ClassWeights, Codec, Label, labels_of
from tffeed.encode.codecs.weights import combined, weights_path
from tffeed.encode.columns.dtypes import TEXT, Dtype
from tffeed.encode.columns.shapes import Shape, row_shape


class Slot(NamedTuple):
    """One leaf of a finished batch."""

    path: KeyPath
    dtype: Dtype
    shape: Shape  # Of one row.
    length: int | None = None  # What a first axis of None is padded to, if that is fixed.

    @property
    def static_shape(self) -> Shape:
        return (self.length, *self.shape[1:]) if self.length else self.shape

    @property
    def padded(self) -> bool:
        return self.shape[:1] == (None,)

    @property
    def row_bytes(self) -> int:
        """A rough size, for choosing how many rows go in a block."""
        cell = 32 if self.dtype.hasobject else self.dtype.itemsize
        return cell * math.prod(size or 1 for size in self.static_shape)


class LabelTraits(NamedTuple):
    """What hooks must know of a label to keep it with its image and its weights."""

    n_classes: int | None
    axes: int  # Of one row, before it is made one-hot.
    weighed: bool  # Whether its weights may be other than 1.
    by_class: bool  # Whether they depend on the class.
    by_step: bool  # Whether they may differ among the real positions of a row.


class Outputs:
    def __init__(
        self,
        fields: Sequence[Codec],
        one_hot: bool,
        class_weights: Mapping[KeyPath, ClassWeights],
        always_weigh: bool = False,
    ) -> None:
        self.fields, self._labels = {field.path: field for field in fields}, labels_of(fields)
        self._one_hot, self._class_weights = one_hot, class_weights
        self._weighted = always_weigh or any(self._traits(own).weighed for own in self._labels)
        # Finishing no rows shows the dtypes and shapes, so that they cannot drift from the data.
        nothing = self.finish({field.path: _no_rows(field) for field in fields}, 0, 0)
        self.slots = tuple(
            Slot(
                path,
                column.values.dtype if column.words is None else TEXT,
                row_shape(column),
                None if column.offsets is None else self._padded_like(path).padding.static_length,
            )
            for path, column in nothing.items()
        )

    def finish(
        self, columns: Mapping[KeyPath, Column], batch_size: int, filler: int
    ) -> dict[KeyPath, Column]:
        """A padded leaf keeps its offsets, with all the rows of a batch equally long."""
        finished, weights = {}, {}
        for path, field in self.fields.items():
            if isinstance(field, Label):
                finished[path], factors = field.finish_weighed(
                    columns[path], batch_size, self._one_hot, self._class_weights.get(path)
                )
                if self._weighted:
                    own = weights_path(path, columns)
                    given = self.fields[own].finish(columns[own], batch_size) if own else None
                    weights["weight", *path[1:]] = combined(
                        field, finished[path], factors, given, filler
                    )
            elif path[0] == "x":
                finished[path] = field.finish(columns[path], batch_size)
        return finished | weights

    def traits(self, filler: bool) -> dict[KeyPath, LabelTraits]:
        return {label.path: self._traits(label, filler) for label in self._labels}

    def pad_values(self) -> dict[KeyPath, Pad]:
        """How each padded leaf of a finished batch is padded."""
        pads = {}
        for path in (slot.path for slot in self.slots if slot.padded):
            field = self._padded_like(path)
            value = 0 if path[0] == "weight" else field.finished_pad(self._one_hot)
            pads[path] = replace(field.padding, value=value)
        return pads

    def _padded_like(self, path: KeyPath) -> Codec:
        return self.fields[("y", *path[1:]) if path[0] == "weight" else path]

    def _traits(self, label: Label, filler: bool = False) -> LabelTraits:
        given = self.fields.get(weights_path(label.path, self.fields))
        by_class = label.path in self._class_weights
        by_step = by_class or label.ignore is not None
        by_step |= given is not None and given.shape not in ((), (1,))
        weighed = by_step or filler or label.ragged or given is not None
        return LabelTraits(label.n_classes, len(label.shape), weighed, by_class, by_step)


def _no_rows(field: Codec) -> Column:
    shape = (0, *field.fixed_shape)
    offsets = np.zeros(1, np.int64) if field.ragged else None
    if field.dtype == "object":
        return Column(np.zeros(shape, np.int64), None, pa.array([], pa.large_binary()), offsets)
    return Column(np.zeros(shape, field.numpy_dtype), offsets=offsets)
