"""A field that `prepare` makes: raw columns, each put through the step that was learnt for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from tffeed.core.column import Column, Positions
from tffeed.core.keys import Address, KeyPath
from tffeed.encode.codecs.base import Codec, Raw, from_plain, to_plain
from tffeed.encode.codecs.label import Label
from tffeed.encode.codecs.target import Target
from tffeed.encode.codecs.unprepared import Unprepared, UnpreparedTarget
from tffeed.encode.columns.faults import Faults
from tffeed.encode.columns.parsing import parsed
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.fields.leaf import Leaf
from tffeed.encode.prepare.ops import NUMPY, Ops
from tffeed.encode.prepare.steps import (
    GAP,
    STEPS,
    Features,
    Lookup,
    Scaling,
    Step,
    in_order,
    joined,
)


@dataclass(frozen=True)
class Prepared(Codec):
    role = "x"
    rescales = True
    mark = "steps"
    is_dear = True
    _raw: ClassVar[type[Unprepared]] = Unprepared

    inputs: tuple[Unprepared, ...] = ()
    steps: tuple[Step, ...] = ()

    @classmethod
    def suits(cls, leaf: Leaf) -> bool:
        return False  # It is made by `of`, once all rows have been seen.

    @classmethod
    def learn(cls, leaf: Leaf) -> Self:
        raise NotImplementedError

    @classmethod
    def of(cls, inputs: Sequence[Unprepared], steps: Sequence[Step]) -> Self:
        """One column on its own, or all the numbers or all the categories of a frame."""
        first, ids = inputs[0], isinstance(steps[0], Lookup)
        shared = {own.name: getattr(first, own.name) for own in fields(Codec)}
        codec = cls(**shared, inputs=tuple(inputs), steps=tuple(steps))
        names = tuple(codec.feature_names)
        shape = first.shape[:-1] if _has_positions(first) else first.shape
        shape = (*shape, len(names)) if codec._has_last_axis else shape
        return replace(
            codec,
            path=(*first.path[:-1], "categories" if ids else "numbers")
            if first.merged
            else first.path,
            kind="number",
            dtype="int32" if ids else "float32",
            shape=shape,
            columns=names if first.merged and len(shape) == 1 else None,
            pad=first.pad if first.is_number or not first.ragged else GAP,
        )

    @property
    def feature_names(self) -> list[str]:
        pairs = zip(self.inputs, self.steps, strict=True)
        return in_order([step.names(_names(raw)) for raw, step in pairs])

    @property
    def _has_last_axis(self) -> bool:
        """A lone id or number that came without an axis of its own stays without."""
        first, step = self.inputs[0], self.steps[0]
        lone = isinstance(step, Lookup) or (isinstance(step, Scaling) and not step.marked)
        return first.merged or _has_positions(first) or not lone

    @property
    def sources(self) -> tuple[Address, ...] | None:
        return tuple(raw.path for raw in self.inputs) if self.inputs[0].merged else None

    def takes_columns(self, count: int) -> bool:
        return self.inputs[0].takes_columns(count)

    @property
    def column_keys(self) -> list[KeyPath]:
        return [keys for raw in self.inputs for keys in raw.column_keys]

    def filled(self, fill: Keyed) -> Self:
        return replace(self, inputs=tuple(raw.filled(fill) for raw in self.inputs))

    def admit(self, raw: Raw, matrix: bool, faults: Faults) -> list[Column]:
        admitted, found = [], len(faults.found)
        for own, step, given in zip(self.inputs, self.steps, _each(raw, matrix), strict=True):
            admitted += (columns := own.admit(given, matrix, faults))
            if isinstance(step, Scaling) and len(faults.found) == found:
                for at, ((address, _), column) in enumerate(zip(given, columns, strict=True)):
                    part = step.at(at) if matrix else step
                    faults.check(address, column, partial(_check_scaled, own, part))
        return admitted

    def encode(self, admitted: Sequence[Column], rows: Positions, matrix: bool) -> Column:
        pairs = zip(self.inputs, _each(admitted, matrix), strict=True)
        return self._of_encoded([own.encode(columns, rows, matrix) for own, columns in pairs])

    def of_cached(self, columns: Sequence[Column], faults: Faults) -> Column:
        """From its inputs as they were encoded before learning."""
        ready = []
        for own, step, column in zip(self.inputs, self.steps, columns, strict=True):
            with faults.at(own.source):
                if column.words is not None and own.kind == "time":
                    times = parsed(column, "time").values.view(np.int64)
                    column = Column(times, offsets=column.offsets)
                elif isinstance(step, Scaling):
                    _check_scaled(own, step, column)
                ready.append(column)
        if faults.found:
            raise faults.error()
        return self._of_encoded(ready)

    def _of_encoded(self, columns: Sequence[Column]) -> Column:
        pairs = zip(self.steps, columns, strict=True)
        values = [column if isinstance(step, Lookup) else column.values for step, column in pairs]
        return Column(self.apply(NUMPY, values), offsets=columns[0].offsets)

    def apply(self, ops: Ops, values: Sequence[Any]) -> Any:
        """For blocks and for the exported graph alike."""
        flat = [own.is_number and not _has_positions(own) for own in self.inputs]
        values = [v[..., None] if lacks else v for v, lacks in zip(values, flat, strict=True)]
        features = joined(ops, self.steps, values)
        return features if self._has_last_axis else features[..., 0]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for raw in self.inputs for name in raw.names)

    def narrowed(self, names: Sequence[str]) -> tuple[Self, tuple[int, ...] | None]:
        if not self.sources:
            return self, None
        own = [step.names(_names(raw)) for raw, step in zip(self.inputs, self.steps, strict=True)]
        owners = in_order([Features([at] * len(v), [at] * len(m)) for at, (v, m) in enumerate(own)])
        kept = [at for at, name in enumerate(self.names) if name in names]
        part = self.of([self.inputs[at] for at in kept], [self.steps[at] for at in kept])
        return part, tuple(place for place, owner in enumerate(owners) if owner in kept)

    def as_given(self, name: str, encoded: Column) -> Column | None:
        return None

    def without_columns(self) -> Self:
        """Its inputs then come with the window's axes too."""
        axes = self.shape[: len(self.shape) - len(self.of(self.inputs, self.steps).shape)]
        inputs = [replace(own.without_columns(), shape=axes + own.shape) for own in self.inputs]
        return replace(self, columns=None, inputs=tuple(inputs))

    def to_json(self) -> dict[str, Any]:
        steps = [
            {"step": type(step).__name__}
            | {own.name: to_plain(getattr(step, own.name)) for own in fields(step)}
            for step in self.steps
        ]
        return super().to_json() | {
            "inputs": [own.to_json() for own in self.inputs],
            "steps": steps,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        steps = [
            STEPS[own["step"]](**{key: from_plain(own[key]) for key in own.keys() - {"step"}})
            for own in stored["steps"]
        ]
        codec = super().from_json({**stored, "inputs": [], "steps": []})
        inputs = tuple(map(cls._raw.from_json, stored["inputs"]))
        return replace(codec, inputs=inputs, steps=tuple(steps))


@dataclass(frozen=True)
class PreparedTarget(Prepared, Target):
    """A scaled label. Any value might come of scaling, so one that is ignored becomes NaN."""

    role = "y"
    _raw = UnpreparedTarget

    @classmethod
    def of(cls, inputs: Sequence[Unprepared], steps: Sequence[Step]) -> Self:
        [raw], [step] = inputs, steps
        assert isinstance(raw, Label) and isinstance(step, Scaling)
        # A label that was constant must still be told from other values, and scaled back.
        scale = tuple(own if math.isfinite(own) else 1.0 for own in step.scale)
        codec = super().of(inputs, [replace(step, scale=scale, fill=None, marked=())])
        ignore = None if raw.ignore is None else math.nan
        return replace(codec, columns=raw.columns, origin=raw.origin, ignore=ignore)

    def _of_encoded(self, columns: Sequence[Column]) -> Column:
        [raw], [column] = self.inputs, columns
        assert isinstance(raw, UnpreparedTarget)
        return super()._of_encoded([Column(raw.counted(column.values), offsets=column.offsets)])

    @property
    def decodes(self) -> bool:
        return True

    def decode(self, predictions: Any, threshold: float) -> Any:
        return self.unscaled(NUMPY, np.asarray(predictions))

    def unscaled(self, ops: Ops, scores: Any) -> Any:
        [step] = self.steps
        assert isinstance(step, Scaling)
        if len(step.shift) not in (1, scores.shape[-1]):
            raise ValueError(
                f"{self.name} has {len(step.shift)} columns, but its predictions have the shape "
                f"{scores.shape}. The last axis must hold one for each."
            )
        return step.undo(ops, scores)


def _has_positions(raw: Unprepared) -> bool:
    """Whether it is numbers with a last axis, each position of which is scaled on its own."""
    return raw.is_number and bool(raw.fixed_shape)


def _names(raw: Unprepared) -> list[str]:
    name, width = str(raw.keys[0]), raw.fixed_shape[-1] if _has_positions(raw) else 1
    return [name] if width == 1 else [f"{name}_{at}" for at in range(width)]


def _each(columns: Sequence[Any], matrix: bool) -> list[Sequence[Any]]:
    """The columns of each input. An input has several if it was an array, and now is a frame."""
    return [columns] if matrix else [[column] for column in columns]


def _check_scaled(raw: Unprepared, step: Scaling, column: Column) -> None:
    """Two reductions settle it for all but outlandish values."""
    values = column.values.data if column.sparse else column.values
    if values.dtype.kind != "f" or not values.size:
        return
    largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    if float(largest) > step.surely_held:
        column = column.dense()
        ignored = raw.ignored(column.values)
        unused = column.gaps() if ignored is None else column.gaps() | ignored
        step.check(Ops(column.offsets), np.where(unused, np.nan, column.values))
