"""One codec for each kind of field. The first in `CODECS` that suits a leaf gets it."""

from collections.abc import Iterable, Mapping
from typing import Any

from tffeed.encode.codecs.base import Codec
from tffeed.encode.codecs.classes import Classes
from tffeed.encode.codecs.label import ClassWeights, Label
from tffeed.encode.codecs.prepared import Prepared, PreparedTarget
from tffeed.encode.codecs.tags import Tags
from tffeed.encode.codecs.target import Target
from tffeed.encode.codecs.unprepared import Unprepared, UnpreparedTarget
from tffeed.encode.codecs.values import Values
from tffeed.encode.codecs.weights import Weights
from tffeed.encode.fields.leaf import Leaf

__all__ = ["ClassWeights", "Classes", "Codec", "Label", "Tags", "Target", "Values", "Weights"]

CODECS: list[type[Codec]] = [Prepared, PreparedTarget, Unprepared, UnpreparedTarget]
CODECS += [Values, Tags, Classes, Target, Weights]


def learn(leaf: Leaf) -> Codec:
    return next(own for own in CODECS if own.role == leaf.path[0] and own.suits(leaf)).learn(leaf)


def from_json(stored: Mapping[str, Any]) -> Codec:
    fitting = [own for own in CODECS if own.role == stored["path"][0] and stored.get(own.mark)]
    return fitting[0].from_json(stored)


def labels_of(fields: Iterable[Codec]) -> list[Label]:
    return [field for field in fields if isinstance(field, Label)]
