"""What a rule has learnt, as plain data, with the one piece of code that applies it.

That code runs on NumPy arrays in a feeder, and on tensors in an exported model. A step takes
floats with NaN for a gap, int64 with the minimum, or text with "".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.keys import Array
from tffeed.core.lazy import lazy
from tffeed.encode.columns.parsing import NO_TIME
from tffeed.encode.prepare.ops import Ops

GAP, UNSEEN, FIRST_VALUE = range(3)  # A column's ids.

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

_DAY = 86_400 * 10**9
# Each period in nanoseconds, and how far into it 1970 began. A week begins on Monday.
_PERIODS = {"day": (_DAY, 0), "week": (7 * _DAY, 3 * _DAY), "year": (_DAY * 146_097 // 400, 0)}


class Features(NamedTuple):
    """Arrays to be joined along their last axis. The marks of gaps go after all values."""

    values: list[Any]
    marks: list[Any]


def signed_log(ops: Ops, values: Any) -> Any:
    return ops.math.sign(values) * ops.math.log1p(abs(values))


@dataclass(frozen=True)
class Scaling:
    """Each tuple but `marked` has an entry for each position of the last axis."""

    shift: tuple[float, ...]
    scale: tuple[float, ...]
    log: bool = False
    fill: tuple[float, ...] | None = None
    marked: tuple[int, ...] = ()  # The positions that get a 0/1 column.

    def apply(self, ops: Ops, values: Any) -> Features:
        values, marks = ops.cast(values, "float64"), []
        shift, scale, fill = self._arrays
        if fill is not None:
            gaps = values != values
            values = ops.fill(values, gaps, fill)
            marks = [ops.cast(ops.pick(gaps, self.marked), "float32")] if self.marked else []
        values = signed_log(ops, values) if self.log else values
        scaled = ops.cast((values - shift) / scale, "float32")  # Cast last, for large offsets.
        return Features([scaled], marks)

    def check(self, ops: Ops, values: Any) -> Any:
        """The values, unless one would be infinite once it is scaled."""
        if self.log:
            return values
        shift, scale, _ = self._arrays
        wrong = abs(ops.cast(values, "float64") - shift) > scale * _LARGEST_FLOAT32
        problem = "a value that float32 cannot hold once it is scaled"
        return ops.refuse(values, wrong, problem, 'Clip it, or use Number(scale="log").')

    @lazy
    def surely_held(self) -> float:
        """No value up to this size fails `check`."""
        return min(self.scale) * _LARGEST_FLOAT32 - max(map(abs, self.shift))

    def at(self, position: int) -> "Scaling":
        return Scaling((self.shift[position],), (self.scale[position],), self.log)

    def undo(self, ops: Ops, scaled: Any) -> Any:
        shift, scale, _ = self._arrays
        values = ops.cast(scaled, "float64") * scale + shift
        return ops.math.sign(values) * ops.math.expm1(abs(values)) if self.log else values

    def names(self, columns: list[str]) -> Features:
        return Features(columns, [f"{columns[at]}_missing" for at in self.marked])

    @lazy
    def _arrays(self) -> tuple[Array, Array, Array | None]:
        fill = None if self.fill is None else np.array(self.fill)
        return np.array(self.shift), np.array(self.scale), fill


@dataclass(frozen=True)
class Calendar:
    shift: float
    scale: float

    def apply(self, ops: Ops, times: Any) -> Features:
        times, values = times[..., None], []
        known = times != NO_TIME
        radius = ops.cast(known, "float32")
        for period, start in _PERIODS.values():
            angle = ops.cast(times % period + start, "float64") * (2 * math.pi / period)
            angle = ops.cast(angle, "float32")
            values += [ops.math.sin(angle) * radius, ops.math.cos(angle) * radius]
        shift, scale = np.float64(self.shift), np.float64(self.scale)
        scaled = ops.cast((ops.cast(times, "float64") - shift) / scale, "float32")
        return Features([*values, ops.fill(scaled, ~known, np.float32(0))], [])

    def names(self, columns: list[str]) -> Features:
        waves = [f"{period}_{wave}" for period in _PERIODS for wave in ("sin", "cos")]
        return Features([f"{columns[0]}_{name}" for name in (*waves, "time")], [])


@dataclass(frozen=True)
class Lookup:
    """`first_id` is where the column's ids begin, when several share an embedding."""

    vocabulary: tuple[Any, ...]
    first_id: int = 0

    @property
    def size(self) -> int:
        return FIRST_VALUE + len(self.vocabulary)

    def apply(self, ops: Ops, values: Any) -> Features:
        return Features([(ops.look_up(self, values) + self.first_id)[..., None]], [])

    def names(self, columns: list[str]) -> Features:
        return Features(columns, [])

    def table(self, text: bool) -> dict[Any, int]:
        """The id of each value that is not `UNSEEN`."""
        values = (own.encode() if isinstance(own, str) else own for own in self.vocabulary)
        return {b"" if text else NO_TIME: GAP} | {v: id for id, v in enumerate(values, FIRST_VALUE)}

    def ids(self, column: Column) -> Array:
        if column.words is None:
            keys, ids = self._ints
            at = keys.searchsorted(column.values, "right") - 1  # The first key is the least int.
            return np.where(keys[at] == column.values, ids[at], np.int32(UNSEEN))
        column = column.compact()
        words, table = column.words.cast(pa.large_binary()), self._words
        found = [table.get(word, UNSEEN) for word in words.to_numpy(zero_copy_only=False)]
        return np.asarray(np.array(found, np.int32).take(column.values))

    @lazy
    def _words(self) -> dict[bytes, int]:
        return self.table(text=True)

    @lazy
    def _ints(self) -> tuple[Array, Array]:
        keys, ids = zip(*sorted(self.table(text=False).items()), strict=True)
        return np.array(keys, np.int64), np.array(ids, np.int32)


Step = Scaling | Calendar | Lookup


def joined(ops: Ops, steps: Sequence[Step], columns: Sequence[Any]) -> Any:
    """The features of several columns, side by side on the last axis."""
    features = [step.apply(ops, column) for step, column in zip(steps, columns, strict=True)]
    return ops.join(in_order(features))


def in_order(features: Sequence[Features]) -> list[Any]:
    values = [part for own in features for part in own.values]
    return values + [part for own in features for part in own.marks]


STEPS: dict[str, type[Step]] = {"Scaling": Scaling, "Calendar": Calendar, "Lookup": Lookup}
