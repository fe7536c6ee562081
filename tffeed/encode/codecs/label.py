"""What all labels share: ignored values and padding weigh nothing, and classes may weigh more."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tffeed.convert.cells import cell_kind, from_cells
from tffeed.core.column import ALL, Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, KeyPath, describe
from tffeed.core.tallies import added_up, count_values
from tffeed.encode.codecs.base import Codec
from tffeed.encode.columns.dtypes import FLOAT32
from tffeed.encode.columns.ids import positions_in
from tffeed.encode.columns.padding import padded
from tffeed.encode.columns.scalars import plain_scalar
from tffeed.encode.columns.shapes import conform
from tffeed.encode.fields.leaf import Leaf


class ClassWeights(NamedTuple):
    keys: Array  # Encoded labels. Any other weighs 1.
    weights: Array

    def of(self, labels: Array) -> Array:
        return np.append(self.weights, 1).astype(FLOAT32)[positions_in(self.keys, labels)]


@dataclass(frozen=True)
class Label(Codec):
    role = "y"

    origin: Address | None = None  # The column of x that `target` took it from.
    ignore: Any = None
    n_classes: int | None = None

    @staticmethod
    def _learn_label(leaf: Leaf) -> dict[str, Any]:
        for name in ("n_classes", "classes", "ignore_label") if leaf.binding.matrix else ():
            option = leaf.options[name]
            if any(option.get(keys) is not option.get(keys[1:]) for keys in leaf.keys):
                raise ValueError(
                    f"{describe(leaf.path)} is a frame, which is one label, so its columns cannot "
                    "have options of their own. Pass dict(frame), or a list of names as target."
                )
        address, ignore = leaf.binding.addresses[0], plain_scalar(leaf.option("ignore_label"))
        if cell_kind(ignore) in ("list", "other"):
            raise TypeError(f"ignore_label takes one value, not {ignore!r}. Merge those labels.")
        return {"origin": address if address[0] == "x" else None, "ignore": ignore}

    @property
    def keys(self) -> KeyPath:
        return (*(self.origin or ())[-1:], *self.path[::-1])

    @property
    def name(self) -> str:
        return describe(self.origin or self.path)

    @property
    def masks(self) -> bool:
        """Whether some of its values may get weight 0."""
        return self.ragged or self.ignore is not None

    @property
    @abstractmethod
    def has_positions(self) -> bool:
        """Whether a row's label is a sequence or a mask, with a loss for each position."""

    def finish_weighed(
        self, column: Column, batch_size: int, one_hot: bool, by_class: ClassWeights | None
    ) -> tuple[Column, list[Array]]:
        """The finished labels, and the factors that they add to their weights."""
        real = None
        if self.ragged:
            column, real = padded(column, self.padding, batch_size, self.pad_limit)
        labels, ignored, factors = column.values, self.ignored(column.values), []
        if by_class:
            self.require_whole(labels, "class_weight")
            factors.append(per_position(by_class.of(labels)))
        if ignored is not None:
            factors.insert(0, per_position(~ignored))
            labels = np.where(ignored, np.zeros((), labels.dtype), labels)
        labels = self._present(labels, ignored, one_hot)
        if real is not None and ignored is not None and (pad := self.finished_pad(one_hot)):
            labels[~real] = pad  # As it was asked for, also where it equals ignore_label.
        finished = Column(labels, None, column.words, column.offsets)
        return finished, factors if real is None else [real, *factors]

    def _present(self, labels: Array, ignored: Array | None, one_hot: bool) -> Array:
        """Labels whose ignored values are 0, as the model takes them."""
        return labels

    @property
    def decodes(self) -> bool:
        """Whether `decode` changes a prediction."""
        return bool(self.n_classes)

    def decode(self, predictions: Any, threshold: float) -> Any:
        return predictions

    # For the options that take labels as classes, also where n_classes is not set.

    @abstractmethod
    def class_codes(self, encoded: Column, option: str) -> Array:
        """Each row's class as a code from 0, or -1 if its label is ignored."""

    @abstractmethod
    def _encoded_classes(self, classes: list[Any]) -> Array: ...

    def require_classes(self, option: str) -> None:
        pass

    def require_one_per_row(self, option: str) -> None:
        if self.shape not in ((), (1,)):
            raise ValueError(
                f"{option} needs one class per row, but the rows of {describe(self.path)} have the "
                f"shape {self.shape}. For one-hot rows, pass n_classes."
            )

    def require_whole(self, encoded: Array, option: str) -> None:
        if encoded.dtype.kind != "f":
            return
        if (fractions := self._counted(encoded[encoded % 1 > 0])).size:
            raise DataError(
                f"{option} needs class labels, but {self.name} holds {fractions[0]}. "
                f"Bin the values first, or leave {option} out."
            )

    def listed_weights(self, weights: Any) -> ClassWeights:
        if not isinstance(weights, Mapping) or not weights:
            raise ValueError(
                f'class_weight for {self.name} must be {{class: weight}} or "balanced".'
            )
        keys = self._encoded_classes(list(map(plain_scalar, weights)))
        values = np.array(list(weights.values()), FLOAT32)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError(
                f"class_weight for {self.name} must hold finite numbers that are not negative."
            )
        return ClassWeights(keys, values)

    def balanced_weights(self, counts: Counter[Any]) -> ClassWeights:
        present = self._counted(np.array(list(counts))).tolist()
        keys, sizes = np.array(present or [0]), np.array([counts[key] for key in present] or [1])
        self.require_whole(keys, "class_weight")
        return ClassWeights(keys, sizes.sum() / (len(sizes) * sizes))

    def tally(self, encoded: Column) -> Counter[Any]:
        """How often each encoded label occurs."""
        return count_values(encoded)

    def encoded_counts(self, tally: Mapping[Any, int]) -> Counter[Any] | None:
        """The same from a count of the raw values, if that tells."""
        keys = self.encode([conform(from_cells(list(tally)), self.kind, ())], ALL, False)
        return added_up(zip(keys.values.tolist(), tally.values(), strict=True))

    def _counted(self, encoded: Array) -> Array:
        return encoded if (ignored := self.ignored(encoded)) is None else encoded[~ignored]


def per_position(values: Array) -> Array:
    """Losses reduce a label's last axis, so a last axis of 1 has no weight axis."""
    return values[..., 0] if values.ndim > 1 and values.shape[-1] == 1 else values
