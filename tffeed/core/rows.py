"""Several columns of the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tffeed.core.column import Column, Positions, concat
from tffeed.core.keys import Array, KeyPath


class Rows(NamedTuple):
    """Encoded rows, with their positions in the data first given."""

    columns: dict[KeyPath, Column]
    positions: Array

    @property
    def size(self) -> int:
        return len(self.positions)

    def take(self, rows: Positions) -> "Rows":
        taken = {path: column.take(rows) for path, column in self.columns.items()}
        return Rows(taken, self.positions[rows])

    def after(self, count: int) -> "Rows":
        rest = {path: column.after(count) for path, column in self.columns.items()}
        return Rows(rest, self.positions[count:])

    def cycled(self, count: int) -> "Rows":
        """A copy of the first `count` rows, going round again if there are fewer."""
        return self.take(np.arange(count) % self.size)


def join(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    columns = {path: concat([part.columns[path] for part in parts]) for path in parts[0].columns}
    return Rows(columns, np.concatenate([part.positions for part in parts]))
