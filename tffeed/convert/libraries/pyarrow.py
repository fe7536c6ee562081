"""Arrow's arrays and tables, and its datasets, which are read one row group at a time."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tffeed.convert.libraries import adapter_of
from tffeed.convert.libraries.base import Adapter, LazyTable, Pieces, own_names


class Array(Adapter):
    module, classes = "pyarrow", ("Array", "ChunkedArray")

    def plain(self, leaf: Any) -> Any:
        if getattr(leaf.type, "extension_name", "").startswith("pandas."):
            return adapter_of(series := leaf.to_pandas()).plain(series)
        return leaf

    def fields(self, column: Any) -> dict[str, Any]:
        if not pa.types.is_struct(column.type):
            return {}
        return {field.name: own for field, own in zip(column.type, column.flatten(), strict=True)}


class Table(Adapter):
    module, classes = "pyarrow", ("Table", "RecordBatch")

    def labels(self, leaf: Any) -> list[Any]:
        return own_names(leaf.column_names)

    def structs(self, frame: Any) -> dict[Any, Any]:
        return dict(zip(frame.column_names, frame.columns, strict=True))


class Dataset(LazyTable):
    module, classes = "pyarrow.dataset", ("Dataset",)

    def empty(self, table: Any) -> Any:
        return pa.Table.from_batches([], table.schema)

    def scan(self, table: Any, columns: list[str]) -> Iterator[Any]:
        for batch in table.to_batches(columns=columns, batch_readahead=2, fragment_readahead=1):
            yield pa.Table.from_batches([batch])

    def pieces(self, table: Any, size: int) -> Pieces | None:
        try:
            files = list(table.get_fragments())
        except ValueError:  # It is filtered.
            return None
        if not all(hasattr(file, "split_by_row_group") for file in files):
            return None
        groups = [group for file in files for group in file.split_by_row_group()]
        return Pieces(
            [group.row_groups[0].num_rows for group in groups],
            lambda piece, columns: groups[piece].to_table(table.schema, columns),
        )


ADAPTERS = [Array(), Table(), Dataset()]
