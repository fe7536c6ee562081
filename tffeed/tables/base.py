"""A table that can be read at any row, and the plainest one: encoded columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path as FilePath

import numpy as np

from tffeed.encode.schema import Field, Schema
from tffeed.sources.column import Column, Positions
from tffeed.structure import Array, Path, Spacing


class Table(ABC):
    schema: Schema
    fields: Mapping[Path, Field]  # Those of the schema that this data has.
    n_rows: int
    positions: Array | None = None  # Each row's place in the data first given, if not its own.
    spacing: Spacing = None  # Of the rows that were cached.
    folder: FilePath | None = None

    @abstractmethod
    def take(self, path: Path, rows: Positions) -> Column:
        """Encoded rows, which are the caller's to keep or change."""

    @abstractmethod
    def lengths(self, path: Path) -> Array:
        """The length of every row of a field whose rows vary."""


class EncodedTable(Table):
    def __init__(
        self, schema: Schema, columns: Mapping[Path, Column], positions: Array | None = None
    ) -> None:
        self.schema, self.columns, self.positions = schema, columns, positions
        self.fields = {field.path: field for field in schema.fields if field.path in columns}
        self.n_rows = len(next(iter(columns.values())))

    def take(self, path: Path, rows: Positions) -> Column:
        return owned(self.columns[path].take(rows), self.columns[path])

    def lengths(self, path: Path) -> Array:
        return self.columns[path].lengths

    def row_bytes(self, path: Path) -> int:
        return self.columns[path].row_bytes


def owned(column: Column, origin: Column) -> Column:
    """The column, copied if it is a view of `origin`."""
    is_view = not origin.sparse and np.may_share_memory(column.values, origin.values)
    return column.copy() if is_view else column
