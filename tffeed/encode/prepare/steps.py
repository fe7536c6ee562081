"""What a rule has learnt, as plain data, with the one piece of code that applies it.

That code runs on NumPy arrays in a feeder, and on tensors in an exported model. A step takes
floats with NaN for a gap, int64 with the minimum, or text with "".
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.keys import Array
from tffeed.core.lazy import lazy
from tffeed.encode.labels import positions_in
from tffeed.encode.parsing import NO_TIME

GAP, UNSEEN, FIRST_VALUE = range(3)  # A column's ids.

DAY = 86_400 * 10**9
# Each period in nanoseconds, and how far into it 1970 began. A week begins on Monday.
_PERIODS = {"day": (DAY, 0), "week": (7 * DAY, 3 * DAY), "year": (DAY * 146_097 // 400, 0)}


class Ops(Protocol):
    """What NumPy and TensorFlow spell differently."""

    def cast(self, values: Any, dtype: str) -> Any: ...
    def where(self, condition: Any, then: Any, otherwise: Any) -> Any: ...
    def is_nan(self, values: Any) -> Any: ...
    def is_inf(self, values: Any) -> Any: ...
    def sign(self, values: Any) -> Any: ...
    def log1p(self, values: Any) -> Any: ...
    def sin(self, values: Any) -> Any: ...
    def cos(self, values: Any) -> Any: ...
    def pick(self, values: Any, positions: tuple[int, ...]) -> Any:
        """Some positions of the last axis."""

    def join(self, parts: list[Any]) -> Any:
        """Side by side along the last axis."""

    def look_up(self, step: "Lookup", values: Any) -> Any:
        """The int32 id of each value."""

    def refuse(self, values: Any, wrong: Any, problem: str, fix: str) -> Any:
        """`values`, unless any is marked in `wrong`."""


class Features(NamedTuple):
    """Arrays to be joined along their last axis. The marks of gaps go after all values."""

    values: list[Any]
    marks: list[Any]


def signed_log(ops: Any, values: Any) -> Any:
    return ops.sign(values) * ops.log1p(abs(values))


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
            gaps = ops.is_nan(values)
            values = ops.where(gaps, fill, values)
            marks = [ops.cast(ops.pick(gaps, self.marked), "float32")] if self.marked else []
        values = signed_log(ops, values) if self.log else values
        scaled = ops.cast((values - shift) / scale, "float32")  # Cast last, for large offsets.
        problem = "a value that float32 cannot hold once it is scaled"
        return Features([ops.refuse(scaled, ops.is_inf(scaled), problem, "Clip it.")], marks)

    def undo(self, ops: Any, scaled: Any) -> Any:
        """`ops` also has `expm1`."""
        shift, scale, _ = self._arrays
        values = ops.cast(scaled, "float64") * scale + shift
        return ops.sign(values) * ops.expm1(abs(values)) if self.log else values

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
            values += [ops.sin(angle) * radius, ops.cos(angle) * radius]
        shift, scale = np.float64(self.shift), np.float64(self.scale)
        scaled = ops.cast((ops.cast(times, "float64") - shift) / scale, "float32")
        return Features([*values, ops.where(known, scaled, np.float32(0))], [])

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
            return ids[positions_in(keys, column.values)]
        column = column.compact()
        words, table = column.words.cast(pa.large_binary()), self._words
        found = [table.get(word, UNSEEN) for word in words.to_numpy(zero_copy_only=False)]
        return np.array(found, np.int32).take(column.values)

    @lazy
    def _words(self) -> dict[bytes, int]:
        return self.table(text=True)

    @lazy
    def _ints(self) -> tuple[Array, Array]:
        """The values in order, and their ids with that of any other value last."""
        keys, ids = zip(*sorted(self.table(text=False).items()), strict=True)
        return np.array(keys, np.int64), np.array([*ids, UNSEEN], np.int32)


Step = Scaling | Calendar | Lookup
STEPS: dict[str, type[Step]] = {"Scaling": Scaling, "Calendar": Calendar, "Lookup": Lookup}
