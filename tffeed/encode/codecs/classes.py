"""Class labels. They are encoded as small ids, with -1 for an ignored label or padding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tffeed.convert.cells import cell_kind, from_cells, is_null
from tffeed.core.buffers import zeros
from tffeed.core.column import ALL, Column, Positions
from tffeed.core.errors import listing
from tffeed.core.keys import Array, describe
from tffeed.core.lazy import lazy
from tffeed.encode.codecs.base import Raw
from tffeed.encode.codecs.class_search import classes_of, id_shape
from tffeed.encode.codecs.label import Label
from tffeed.encode.columns import casts
from tffeed.encode.columns.dtypes import FLOAT32, INT64, as_dtype
from tffeed.encode.columns.faults import Faults, Refusal
from tffeed.encode.columns.ids import Numbering
from tffeed.encode.columns.scalars import fitted
from tffeed.encode.columns.shapes import HOLDS, conform
from tffeed.encode.fields.leaf import Leaf


@dataclass(frozen=True)
class Classes(Label):
    mark = "n_classes"

    n_classes: int = 0
    classes: tuple[Any, ...] | None = None  # The class values, unless they are the ids.
    label_dtype: str | None = None  # What `dtype` asked for the finished labels.
    label_pad: int | None = None  # The finished id of padding, unless it is 0.

    @classmethod
    def suits(cls, leaf: Leaf) -> bool:
        return leaf.has_classes

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        label, form = cls._learn_label(leaf), leaf.form(leaf.option("n_classes") in (0, 1))
        codec = cls(*form, **label)
        classes = classes_of(codec.name, leaf, form, codec.ignore)
        count = len(classes) if classes else leaf.option("n_classes")
        numbered = all(type(value) is int and value == id for id, value in enumerate(classes or ()))
        codec = replace(
            codec,
            kind=cell_kind(classes[0]) if classes else "number",
            dtype=np.min_scalar_type(-count).name,
            n_classes=count,
            classes=None if numbered else classes,
            label_dtype=None if leaf.asked[0] is None else form.dtype,
        )._ignoring(leaf)
        if not codec._fits(count - 1):
            raise ValueError(
                f"The ids of {codec.name} do not fit dtype={codec.label_dtype}. Pass a wider one."
            )
        codec = replace(codec, shape=id_shape(codec.name, leaf, form, count, codec.ignore))
        return replace(codec, pad=-1, label_pad=codec._pad_id(leaf)) if codec.ragged else codec

    def _ignoring(self, leaf: Leaf) -> Self:
        if is_null(self.ignore) or cell_kind(self.ignore) == self.kind:
            return self
        if not leaf.options["ignore_label"].is_shared:
            raise ValueError(
                f"ignore_label={self.ignore!r} can match no label of {describe(self.path)}, which "
                f"holds {HOLDS[self.kind]}. Pass the label as it is in the data."
            )
        return replace(self, ignore=None)  # It is meant for another key.

    def _pad_id(self, leaf: Leaf) -> int | None:
        """Only a value named for class labels pads them: one meant for x may be no valid id."""
        value = leaf.pad_value if leaf.options["pad_value"].by_key else 0
        if cell_kind(value) == "text":
            value = self.classes.index(value) if self.classes and value in self.classes else 0
        if fitted(value, "number", INT64) is None or not self._fits(value):
            raise ValueError(
                f"pad_value={value!r} does not fit the class ids of {describe(self.path)}, which "
                f"are {self.label_dtype or INT64}. Pass another whole number or dtype."
            )
        return int(value) or None

    def _fits(self, id: Any) -> bool:
        return fitted(id, "number", as_dtype(self.label_dtype or INT64)) is not None

    @lazy
    def class_array(self) -> Any:
        """The class values in id order."""
        return np.arange(self.n_classes) if self.classes is None else self._numbering.values

    @lazy
    def _numbering(self) -> Numbering:
        return Numbering(self.n_classes, self.classes, self.ignore, self.numpy_dtype)

    @property
    def holds(self) -> str:
        values = listing(self.classes, 6) if self.classes else f"0..{self.n_classes - 1}"
        return f"{self.n_classes:,} classes: {values}"

    @property
    def is_small(self) -> bool:
        return self.kind == "text" or not self.shape

    @property
    def has_positions(self) -> bool:
        return bool(self.shape)

    def takes_columns(self, count: int) -> bool:
        return self.shape == (count,) or (not self.shape and self.n_classes == count)

    def admit(self, raw: Raw, matrix: bool, faults: Faults) -> list[Column]:
        admitted = []
        for address, column in raw:
            with faults.at(address):
                admitted.append(self._conformed(column, matrix))
        if len(admitted) == len(raw):
            if matrix:
                admitted = [casts.stack(admitted, ALL, FLOAT32, [np.nan] * len(admitted))]
            faults.check(self.path if matrix else raw[0][0], admitted[0], self._ids)
        return admitted

    def _conformed(self, column: Column, matrix: bool) -> Column:
        if not self.shape and column.kind == "number":
            rows = column.rectangular()
            if rows.values.shape[1:] == (self.n_classes,):  # They are one-hot.
                return rows
        return conform(column, "number", ()) if matrix else conform(column, self.kind, self.shape)

    def encode(self, admitted: Sequence[Column], rows: Positions, matrix: bool) -> Column:
        [column] = admitted
        return self._ids(column if rows is ALL and not column.sparse else column.take(rows))

    def _ids(self, column: Column) -> Column:
        column = column.dense()
        if not self.shape and column.values.ndim == 2:
            return Column(self._numbering.of_one_hot(column))
        return Column(self._numbering.of(column), offsets=column.offsets)

    def ignored(self, encoded: Array) -> Array | None:
        return encoded < 0 if self.masks else None

    def finished_pad(self, one_hot: bool) -> Any:
        return 0 if one_hot else self.label_pad or 0

    def _present(self, labels: Array, ignored: Array | None, one_hot: bool) -> Array:
        if one_hot:
            ids, labels = labels, zeros((*labels.shape, self.n_classes), FLOAT32)
            ones = np.arange(0, labels.size, self.n_classes)
            ones += ids.ravel()
            labels.reshape(-1)[ones if ignored is None else ones[~ignored.ravel()]] = 1
        else:
            labels = labels.astype(INT64)
        return labels.astype(as_dtype(self.label_dtype)) if self.label_dtype else labels

    def decode(self, predictions: Any, threshold: float) -> Any:
        scores, count, name = np.asarray(predictions), self.n_classes, describe(self.path)
        if self._are_ids(scores):
            return self.class_array[self._checked_ids(scores)]
        # Two scores with no class axis could also be one row's two columns; the rank decides.
        if count == 2 and scores.ndim == len(self.shape) + 1:
            scores = scores[..., None]
        width = scores.shape[-1] if scores.ndim > 1 else None
        if width != count and (count, width) != (2, 1):
            raise ValueError(
                f"{name} has {count} classes, but its predictions have the shape {scores.shape}. "
                f"The last axis must hold one score per class{', or one in all' * (count == 2)}."
            )
        self._refuse_nan(scores)
        ids = scores.argmax(axis=-1) if width == count else (scores[..., 0] > threshold).astype(int)
        return self.class_array[ids]

    def _are_ids(self, values: Array) -> bool:
        """They have the labels' own shape, or else a last axis of 1, as argmax can leave it."""
        rank = len(self.shape) + 1
        if values.dtype.kind in "iu":
            return values.ndim == rank or values.shape[rank:] == (1,)
        as_fed = values.dtype.name == self.label_dtype and self.n_classes > 2
        return as_fed and values.ndim == rank and not (values % 1).any()

    def _checked_ids(self, values: Array) -> Array:
        ids = values.reshape(values.shape[: len(self.shape) + 1]).astype(INT64)
        wrong = (ids < 0) | (ids >= self.n_classes)
        if (unknown := ids[wrong & (ids != (self.label_pad or 0))]).size:
            raise ValueError(f"{self.name} has {self.n_classes} classes, so no id {unknown[0]}.")
        return np.where(wrong, 0, ids)  # Padding, as for a one-hot row of zeros.

    def _refuse_nan(self, scores: Array) -> None:
        if np.isnan(scores).any():
            raise ValueError(
                f"The predictions for {describe(self.path)} hold NaN, so they name no class."
            )

    def class_counts(self, encoded: Array) -> tuple[Array, int, int]:
        """How often each class occurs, how many labels count, and how many are ignored."""
        counts = np.bincount(encoded.ravel().astype(np.intp) + 1, minlength=self.n_classes + 1)
        return counts[1:], int(counts[1:].sum()), int(counts[0])

    def class_codes(self, encoded: Column, option: str) -> Array:
        return np.ravel(encoded.values)

    def _encoded_classes(self, classes: list[Any]) -> Array:
        try:
            return self._numbering.of(conform(from_cells(classes), self.kind, ()))
        except Refusal as refusal:
            raise ValueError(
                f"class_weight has the class {refusal.fault.value}, which {self.name} does not "
                f"have. Its classes are {listing(self.class_array.tolist())}."
            ) from None
