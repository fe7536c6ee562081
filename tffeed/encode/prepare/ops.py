"""The few operations that steps need, in NumPy. `out/tf/export` has them in TensorFlow."""

from typing import Any

import numpy as np

from tffeed.core.buffers import empty
from tffeed.core.column import Column
from tffeed.encode.columns.faults import refuse

_TILE_BYTES = 256 << 10  # Filling more than this by column falls out of the CPU's cache.


class Ops:
    math: Any = np  # For sign, log1p, expm1, sin and cos.

    def __init__(self, offsets: Any = None) -> None:
        self._offsets = offsets  # Those of the column that `refuse` is about.

    def cast(self, values: Any, dtype: str) -> Any:
        return values.astype(dtype, copy=False)

    def fill(self, values: Any, gaps: Any, value: Any) -> Any:
        return np.where(gaps, value, values) if gaps.any() else values

    def pick(self, values: Any, positions: tuple[int, ...]) -> Any:
        """Some positions of the last axis."""
        return values.take(positions, axis=-1)

    def join(self, parts: list[Any]) -> Any:
        """Side by side on the last axis."""
        if len(parts) == 1:
            return parts[0]
        out = empty((*parts[0].shape[:-1], sum(part.shape[-1] for part in parts)), parts[0].dtype)
        tile = max(256, _TILE_BYTES // max(1, out[:1].nbytes))
        for rows in (slice(start, start + tile) for start in range(0, len(out), tile)):
            np.concatenate([part[rows] for part in parts], axis=-1, out=out[rows])
        return out

    def look_up(self, step: Any, values: Any) -> Any:
        """The int32 id of each value."""
        return step.ids(values)

    def refuse(self, values: Any, wrong: Any, problem: str, fix: str) -> Any:
        """The values, unless any is marked as wrong."""
        refuse(Column(values, offsets=self._offsets), wrong, problem, fix)
        return values


NUMPY = Ops()
