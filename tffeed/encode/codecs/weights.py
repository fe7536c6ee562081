"""Sample weights, and how they join the factors that labels bring."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, KeyPath, describe
from tffeed.encode.codecs.base import Codec
from tffeed.encode.codecs.label import Label, per_position
from tffeed.encode.codecs.values import Values
from tffeed.encode.columns.checks import Mend
from tffeed.encode.columns.dtypes import FLOAT32
from tffeed.encode.columns.shapes import row_shape
from tffeed.encode.fields.leaf import Leaf


@dataclass(frozen=True)
class Weights(Values):
    role = "weight"
    mend = Mend(
        "Give those rows a weight; 0 leaves them out of the loss.", "Give it a finite weight."
    )

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        codec = cls._as_given(leaf, as_float=True)
        return replace(codec, pad=0) if codec.ragged else codec


def weights_path(label: KeyPath, present: Container[KeyPath]) -> KeyPath:
    """A label's own sample weights, or else those of all labels; () if there are none."""
    return next((own for own in [("weight", *label[1:]), ("weight",)] if own in present), ())


def weighed_labels(weights: KeyPath, fields: Mapping[KeyPath, Codec]) -> list[Codec]:
    return [own for path, own in fields.items() if path[: len(weights)] == ("y", *weights[1:])]


def combined(
    label: Label, labels: Column, factors: list[Array], given: Column | None, filler: int
) -> Column:
    """The weights of finished labels, the last `filler` rows of which weigh nothing."""
    offsets = labels.offsets
    if given is not None:
        _check_shape(given, label)
        per_row = offsets is not None and given.offsets is None
        own = np.repeat(given.values, labels.lengths, axis=0) if per_row else given.values
        factors = [*factors, own]
    weight = _product(factors) if factors else np.ones(len(labels), FLOAT32)
    if offsets is None and weight.shape[1:] in ((), (1,)) and label.has_positions:
        # Keras lines weights up with the loss's last axis: the steps, not the rows.
        weight = weight.reshape(len(weight), *[1] * len(label.shape))
    if filler:
        weight[len(weight) - filler if offsets is None else offsets[-1 - filler] :] = 0
    return Column(weight, offsets=offsets)


def _check_shape(weights: Column, label: Label) -> None:
    own = row_shape(weights)
    axes = own[:-1] if own[-1:] == (1,) else own
    if axes != label.shape[: len(axes)]:
        raise DataError(
            f"sample_weight has rows of shape {own}, which do not match the labels of "
            f"{describe(label.path)}, {label.shape}. Give one weight per row, or one per label."
        )


def _product(factors: list[Array]) -> Array:
    """A new array of the factors multiplied, lined up on their first axes."""
    if len(factors) > 1:
        factors = [per_position(factor) for factor in factors]
    widest = max(factors, key=np.ndim)
    product = np.ones(widest.shape, FLOAT32)
    for factor in factors:
        product *= factor.reshape(factor.shape + (1,) * (widest.ndim - factor.ndim))
    return product
