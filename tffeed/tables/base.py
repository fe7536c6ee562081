"""A table that can be read at any row, and the plainest one: encoded columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path as FilePath

from tffeed.encode.schema import Field, Schema
from tffeed.sources.column import Column
from tffeed.structure import Array, Path, Spacing


class Table(ABC):
    schema: Schema
    fields: Mapping[Path, Field]  # Those of the schema that this data has.
    n_rows: int
    positions: Array | None = None  # Each row's place in the data first given, if not its own.
    spacing: Spacing = None  # Of the rows that were cached.
    folder: FilePath | None = None

    @abstractmethod
    def take(self, path: Path, rows: Array) -> Column: ...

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

    def take(self, path: Path, rows: Array) -> Column:
        return self.columns[path].take(rows)

    def lengths(self, path: Path) -> Array:
        return self.columns[path].lengths

    def row_bytes(self, path: Path) -> int:
        return self.columns[path].row_bytes
