"""Finish encoded rows into what a model takes: padded, one-hot, and with their weights."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tffeed.encode.dtypes import FLOAT32, Dtype, as_dtype
from tffeed.encode.labels import positions_in, require_whole
from tffeed.encode.schema import Field
from tffeed.encode.shapes import Shape, row_shape
from tffeed.encode.values import with_word
from tffeed.errors import DataError
from tffeed.machine import empty, zeros
from tffeed.sources.column import Column, offsets_of, ranges
from tffeed.structure import Array, Path, describe


class Slot(NamedTuple):
    """One leaf of a finished batch."""

    path: Path
    dtype: Dtype
    shape: Shape  # Of one row.

    @property
    def padded(self) -> bool:
        return self.shape[:1] == (None,)

    @property
    def row_bytes(self) -> int:
        """A rough size, for choosing how many rows go in a block."""
        cell = 32 if self.dtype.hasobject else self.dtype.itemsize
        return cell * math.prod(size or 1 for size in self.shape)


class Label(NamedTuple):
    """What hooks must know of a label to keep it with its image and its weights."""

    n_classes: int | None
    axes: int  # Of one row, before it is made one-hot.
    weighed: bool  # Whether its weights may be other than 1.
    by_class: bool  # Whether they depend on the class.
    by_step: bool  # Whether they may differ among the real positions of a row.


class ClassWeights(NamedTuple):
    keys: Array  # Ids, or the label's own values if it has no classes.
    weights: Array

    def of(self, labels: Array) -> Array:
        return np.append(self.weights, 1).astype(FLOAT32)[positions_in(self.keys, labels)]


class Outputs:
    def __init__(
        self,
        fields: Sequence[Field],
        one_hot: bool,
        class_weights: Mapping[Path, ClassWeights],
        always_weigh: bool,
    ) -> None:
        self.fields = {field.path: field for field in fields}
        self._one_hot, self._class_weights = one_hot, class_weights
        self._labels = [field for field in fields if field.path[0] == "y"]
        self._weighted = (
            always_weigh
            or bool(class_weights)
            or any(field.path[0] == "weight" for field in fields)
            or any(field.ragged or field.ignore is not None for field in self._labels)
        )
        # Finishing no rows shows the dtypes and shapes, so that they cannot drift from the data.
        nothing = self.finish({field.path: _no_rows(field) for field in fields}, 0, 0)
        self.slots = tuple(
            Slot(path, np.dtype(object) if c.words is not None else c.values.dtype, row_shape(c))
            for path, c in nothing.items()
        )

    def labels(self, filler: bool) -> dict[Path, Label]:
        described = {}
        for field in self._labels:
            given = self.fields.get(("weight", *field.path[1:]), self.fields.get(("weight",)))
            by_class = field.path in self._class_weights
            by_step = by_class or field.ignore is not None
            by_step |= given is not None and given.shape not in ((), (1,))
            weighed = by_step or filler or field.ragged or given is not None
            axes = len(field.shape)
            described[field.path] = Label(field.n_classes, axes, weighed, by_class, by_step)
        return described

    def pad_values(self) -> dict[Path, object]:
        """What fills each padded leaf of a finished batch."""
        padded = [slot.path for slot in self.slots if slot.padded]
        return {p: 0 if p[0] == "weight" else self._pad_value(self.fields[p]) for p in padded}

    def _pad_value(self, field: Field) -> object:
        """Padding is as it was asked for, also where it equals ignore_label, unless that is NaN."""
        if field.n_classes:
            return 0 if self._one_hot else field.label_pad or 0
        if field.ignore is None or field.kind != "number":
            return field.pad
        return field.pad if math.isfinite(field.pad) else 0

    def finish(
        self, columns: Mapping[Path, Column], batch_size: int, pad: int
    ) -> dict[Path, Column]:
        """Batches of `batch_size` rows, the last `pad` of which are filler.

        A padded leaf keeps its offsets, with all the rows of a batch equally long.
        """
        finished, weights = {}, {}
        for path, field in self.fields.items():
            column, real = columns[path], None
            if path[0] == "weight":
                continue
            if field.ragged:
                column, real = _padded(column, field.pad, batch_size)
            if path[0] == "y":
                weight_path = ("weight", *path[1:])
                given = columns.get(weight_path, columns.get(("weight",)))
                if given is not None and given.offsets is not None:
                    given, _ = _padded(given, 0, batch_size)
                column, weight = self._label(field, column, real, given, pad)
                if weight is not None:
                    weights[weight_path] = weight
            finished[path] = column
        return finished | weights

    def _label(
        self, field: Field, column: Column, real: Array | None, given: Column | None, pad: int
    ) -> tuple[Column, Column | None]:
        labels, offsets = column.values, column.offsets
        factors = [] if real is None else [real]
        ignored = None
        if field.n_classes and (field.ignore is not None or field.ragged):
            ignored = labels < 0
        elif field.ignore is not None:
            ignored = labels != labels if field.ignore != field.ignore else labels == field.ignore
        if ignored is not None:
            factors.append(_per_position(~ignored))
        if weights := self._class_weights.get(field.path):
            require_whole(labels, field, "class_weight")
            factors.append(_per_position(weights.of(labels)))
        if ignored is not None:
            labels = np.where(ignored, np.zeros((), labels.dtype), labels)
        if field.n_classes:
            labels = (
                _one_hot(labels, field.n_classes, ignored)
                if self._one_hot
                else labels.astype(np.int64)
            )
        if real is not None and ignored is not None and (pad_label := self._pad_value(field)):
            labels[~real] = pad_label
        if field.label_dtype:
            labels = labels.astype(as_dtype(field.label_dtype))
        finished = Column(labels, None, column.words, offsets)
        if not self._weighted:
            return finished, None

        if given is not None:
            _check_weight_shape(given, column, field.path)
            per_row = offsets is not None and given.offsets is None
            factors.append(
                np.repeat(given.values, column.lengths, axis=0) if per_row else given.values
            )
        elif not factors:
            factors.append(np.ones(len(column), FLOAT32))
        weight = _product(factors)
        if offsets is None and weight.shape[1:] in ((), (1,)) and _has_positions(field):
            # Keras lines weights up with the loss's last axis: the steps, not the rows.
            weight = weight.reshape(len(weight), *[1] * len(field.shape))
        if pad:
            weight[len(weight) - pad if offsets is None else offsets[-1 - pad] :] = 0
        return finished, Column(weight, offsets=offsets)


def _has_positions(field: Field) -> bool:
    """Whether a row's label is a sequence or a mask, with a loss for each position."""
    could_be_ids = field.numpy_dtype.kind in "iu" and field.shape != (1,)
    return len(field.shape) > (0 if could_be_ids or field.n_classes else 1)


def _per_position(values: Array) -> Array:
    """Losses reduce a label's last axis, so a last axis of 1 has no weight axis."""
    return values[..., 0] if values.ndim > 1 and values.shape[-1] == 1 else values


def _check_weight_shape(weights: Column, labels: Column, path: Path) -> None:
    own, expected = row_shape(weights), row_shape(labels)
    axes = own[:-1] if own[-1:] == (1,) else own
    if axes != expected[: len(axes)]:
        raise DataError(
            f"sample_weight has rows of shape {own}, which do not match the labels of "
            f"{describe(path)}, {expected}. Give one weight per row, or one per label."
        )


def _product(factors: list[Array]) -> Array:
    """A new array of the factors multiplied, lined up on their first axes."""
    if len(factors) > 1:
        factors = [_per_position(factor) for factor in factors]
    widest = max(factors, key=np.ndim)
    product = np.ones(widest.shape, FLOAT32)
    for factor in factors:
        product *= factor.reshape(factor.shape + (1,) * (widest.ndim - factor.ndim))
    return product


def _one_hot(ids: Array, n_classes: int, ignored: Array | None) -> Array:
    out = zeros((*ids.shape, n_classes), FLOAT32)
    ones = np.arange(0, ids.size * n_classes, n_classes)
    ones += ids.ravel()
    out.reshape(-1)[ones if ignored is None else ones[~ignored.ravel()]] = 1
    return out


def _padded(column: Column, pad: object, batch_size: int) -> tuple[Column, Array]:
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


def _no_rows(field: Field) -> Column:
    shape = (0, *field.fixed_shape)
    offsets = np.zeros(1, np.int64) if field.ragged else None
    if field.dtype == "object":
        return Column(np.zeros(shape, np.int64), None, pa.array([], pa.large_binary()), offsets)
    return Column(np.zeros(shape, field.numpy_dtype), offsets=offsets)
