"""Labels that are lists of classes. They are encoded as 0/1 rows, with -1 for an ignored one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tffeed.convert.cells import cell_kind, from_cells
from tffeed.core.buffers import zeros
from tffeed.core.column import ALL, SAMPLE_ROWS, Column, Positions
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, describe
from tffeed.core.tallies import count_values
from tffeed.encode.codecs.base import Raw
from tffeed.encode.codecs.class_search import listed_classes, tallied_classes
from tffeed.encode.codecs.classes import Classes
from tffeed.encode.codecs.label import ClassWeights
from tffeed.encode.columns import casts
from tffeed.encode.columns.dtypes import FLOAT32, as_dtype
from tffeed.encode.columns.faults import Faults, refuse
from tffeed.encode.columns.ids import Numbering
from tffeed.encode.columns.shapes import conform
from tffeed.encode.fields.leaf import Leaf

_NO_LISTS = (
    'Give each row a list of its classes, as column.str.split("|") does, or unset multi_label.'
)


@dataclass(frozen=True)
class Tags(Classes):
    mark = "multi_label"

    multi_label: str = "lists"  # Or "indicators", if the labels are given as 0/1 rows.

    @classmethod
    def suits(cls, leaf: Leaf) -> bool:
        return bool(leaf.option("multi_label"))

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        label, form = cls._learn_label(leaf), leaf.form()
        name, sample = describe(label["origin"] or form.path), _as_lists(leaf.sample[0])
        if not form.columns and sample.kind != "mixed" and _is_flat(sample):
            raise DataError(f"{name} holds single values, not lists. {_NO_LISTS}")
        classes: tuple[Any, ...] | None = form.columns
        if leaf.option("classes") is not None:
            classes = listed_classes(name, leaf, form)
        elif sample.kind == "text":
            tally = count_values(sample) if leaf.source.complete else None
            classes = tallied_classes(name, leaf, label["ignore"], tally)
        count = len(classes) if classes else leaf.option("n_classes") or 0
        if count < 2:
            raise ValueError(f"multi_label needs classes, or n_classes of 2 or more, for {name}.")
        kind = cell_kind(classes[0]) if classes else "number"
        return cls(
            *form._replace(kind=kind, dtype="int8", shape=()),
            **label,
            n_classes=count,
            classes=None if classes == tuple(range(count)) else classes,
            label_dtype=None if leaf.asked[0] is None else form.dtype,
            multi_label="indicators" if form.columns or _are_rows(sample, count) else "lists",
        )._ignoring(leaf)

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        return (*super().fixed_shape, self.n_classes)

    @property
    def is_small(self) -> bool:
        return False

    @property
    def holds(self) -> str:
        return f"any of {super().holds}"

    def takes_columns(self, count: int) -> bool:
        return self.multi_label == "indicators" and count == self.n_classes

    def admit(self, raw: Raw, matrix: bool, faults: Faults) -> list[Column]:
        admitted = []
        for address, column in raw:
            with faults.at(address):
                if self.multi_label == "lists":
                    admitted.append(self._listed_ids(_as_lists(column)))
                else:
                    own = conform(column, "number", () if matrix else (self.n_classes,))
                    faults.check(address, own, self._check_indicators)
                    admitted.append(own)
        return admitted

    def _listed_ids(self, column: Column) -> Column:
        if column.kind != "mixed" and _is_flat(column):
            refuse(column, ~column.gaps(), "a value that is no list", _NO_LISTS)
        column = conform(column.dense(), self.kind, (None,))
        ids = Numbering(self.n_classes, self.classes, self.ignore, np.dtype(np.int32)).of(column)
        lengths, owners = column.lengths, np.repeat(np.arange(len(column)), column.lengths)

        def all_are(marks: Array) -> Array:
            return np.asarray(np.bincount(owners[marks], minlength=len(lengths)) == lengths)

        fix = "ignore_label stands for a whole row. Take it out of the list."
        refuse(column, (ids < 0) & ~all_are(ids < 0)[owners], "ignore_label beside a class", fix)
        if self.kind == "number" and self.n_classes > 2:
            are_rows = all_are((column.values == 0) | (column.values == 1))
            are_rows &= lengths == self.n_classes
            refuse(column, are_rows[owners], "a 0/1 row among lists of classes", _NO_LISTS)
        return Column(ids, offsets=column.offsets)

    def _check_indicators(self, column: Column) -> None:
        column = column.dense()
        wrong = column.gaps() | ((column.values != 0) & (column.values != 1))
        fix = "These labels are 0/1 rows. For soft labels, unset multi_label and the classes."
        refuse(column, wrong & ~self._is_ignore(column), "something other than 0 or 1", fix)

    def _is_ignore(self, column: Column) -> Array:
        return column.gaps() if self.ignore != self.ignore else column.values == self.ignore

    def encode(self, admitted: Sequence[Column], rows: Positions, matrix: bool) -> Column:
        if matrix:
            admitted, rows = [casts.stack(admitted, rows, FLOAT32, [np.nan] * len(admitted))], ALL
        column = admitted[0].take(rows).dense()
        encoded = zeros((len(column), self.n_classes), self.numpy_dtype)
        if self.multi_label == "lists":
            owners = np.repeat(np.arange(len(column)), column.lengths)
            encoded[owners, column.values] = 1
            encoded[owners[column.values < 0]] = -1
        else:
            np.equal(column.values, 1, out=encoded, casting="unsafe")
            if self.ignore is not None:
                encoded[self._is_ignore(column).any(axis=1)] = -1
        return Column(encoded)

    def finish_weighed(
        self, column: Column, batch_size: int, one_hot: bool, by_class: ClassWeights | None
    ) -> tuple[Column, list[Array]]:
        """A loss has one weight for a whole row: the mean of its classes', or 1 without any."""
        rows = (column.values > 0).astype(FLOAT32)
        factors = [column.values[..., 0] >= 0] if self.masks else []
        if by_class:
            total, count = rows @ by_class.of(np.arange(self.n_classes)), rows.sum(axis=-1)
            factors.append(np.divide(total, count, np.ones_like(total), where=count > 0))
        return Column(rows.astype(as_dtype(self.label_dtype or FLOAT32), copy=False)), factors

    def decode(self, predictions: Any, threshold: float) -> Any:
        scores = np.asarray(predictions)
        if scores.ndim < 2 or scores.shape[-1] != self.n_classes:
            raise ValueError(
                f"{describe(self.path)} has {self.n_classes} classes, but its predictions have the "
                f"shape {scores.shape}. The last axis must hold one score per class."
            )
        self._refuse_nan(scores)
        return self._lists(scores > threshold)

    def _lists(self, chosen: Array) -> list[Any]:
        if chosen.ndim > 1:
            return list(map(self._lists, chosen))
        return list(self.class_array[chosen].tolist())

    def class_counts(self, encoded: Array) -> tuple[Array, int, int]:
        rows = encoded.reshape(-1, self.n_classes)
        ignored = int(np.count_nonzero(rows[:, 0] < 0))
        return np.count_nonzero(rows > 0, axis=0), len(rows) - ignored, ignored

    def tally(self, encoded: Column) -> Counter[Any]:
        return +Counter(dict(enumerate(self.class_counts(encoded.values)[0].tolist())))

    def encoded_counts(self, tally: Mapping[Any, int]) -> Counter[Any] | None:
        return None  # A list may name a class twice.

    def require_one_per_row(self, option: str) -> None:
        raise ValueError(
            f"{option} needs one class per row, but {self.name} is multi_label. "
            + ("Pass an array of strata." if option == "stratify" else "Use class_weight.")
        )


def _is_flat(column: Column) -> bool:
    return column.offsets is None and column.values.ndim == 1 and not column.gaps().all()


def _as_lists(column: Column) -> Column:
    if column.kind != "mixed" or column.offsets is not None or column.values.ndim > 1:
        return column
    return from_cells([list(c) if isinstance(c, set | frozenset) else c for c in column.values])


def _are_rows(sample: Column, count: int) -> bool:
    """Whether these are 0/1 rows already. As lists, each would name the same class again."""
    head = sample.take(slice(0, max(1, 100 * SAMPLE_ROWS // count))).dense().rectangular()
    if head.kind != "number" or head.offsets is not None or head.values.shape[1:] != (count,):
        return False
    return not ((head.values > 1) & (head.values < count)).any()
