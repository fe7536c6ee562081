"""Polars's series, frames and lazy frames, all of which are read through Arrow."""

import copy
import pickle
import re
import sys
from collections.abc import Iterator
from typing import Any

from tffeed.convert.libraries.base import Adapter, LazyTable, Pieces, own_names
from tffeed.core.errors import DataError, listing


class Series(Adapter):
    module, classes = "polars", ("Series",)

    def plain(self, leaf: Any) -> Any:
        return leaf.to_list() if leaf.dtype.is_object() else leaf  # Arrow would get addresses.

    def own_copy(self, leaf: Any) -> Any:
        if leaf.dtype.is_object():  # It cannot pickle those.
            return type(leaf)(leaf.name, copy.deepcopy(leaf.to_list()), leaf.dtype)
        return pickle.loads(pickle.dumps(leaf))  # Its own copy shares buffers with the source.

    def fields(self, column: Any) -> dict[str, Any]:
        return column.struct.unnest().to_dict() if hasattr(column.dtype, "fields") else {}


class Frame(Adapter):
    module, classes = "polars", ("DataFrame",)

    def own_copy(self, leaf: Any) -> Any:
        if any(dtype.is_object() for dtype in leaf.dtypes):
            return type(leaf)(list(map(Series().own_copy, leaf)))
        return pickle.loads(pickle.dumps(leaf))

    def labels(self, leaf: Any) -> list[Any]:
        return own_names(leaf.columns)

    def structs(self, frame: Any) -> dict[Any, Any]:
        return dict(frame.clear().to_dict())


class LazyFrame(LazyTable):
    module, classes = "polars", ("LazyFrame",)

    def empty(self, table: Any) -> Any:
        return table.collect_schema().to_frame().to_arrow()

    def scan(self, table: Any, columns: list[str]) -> Iterator[Any]:
        return map(_to_arrow, table.select(columns).collect_batches())

    def pieces(self, table: Any, size: int) -> Pieces | None:
        if not _seeks(table):
            return None
        schema = table.collect_schema()
        head = table.select(n for n in schema if not schema[n].is_numeric()).head(64).collect()
        rows = max(1, size // (8 * len(schema) + head.to_arrow().nbytes // max(1, len(head))))
        total = table.select(sys.modules[self.module].len()).collect().item()
        return Pieces(
            [min(rows, total - start) for start in range(0, total, rows)],
            lambda at, columns: _to_arrow(table.select(columns).slice(at * rows, rows).collect()),
        )


def _to_arrow(frame: Any) -> Any:
    """Arrow would get the addresses of Python objects, and take them for bytes."""
    if objects := [name for name, dtype in frame.schema.items() if dtype.is_object()]:
        raise DataError(
            f"This LazyFrame has Python objects in {listing(objects)}. Give those columns a Polars "
            "type, pass its collect(), or leave them out with columns=."
        )
    return frame.to_arrow()


def _seeks(table: Any) -> bool:
    """Whether a slice is handed down to the one scan of files that know where their rows are."""
    plan = table.slice(1, 1).explain()
    scans, slices = re.findall(r"(\w+) SCAN", plan), re.findall(r"SLICE\W", plan)
    return scans in (["Parquet"], ["Ipc"]) and slices == ["SLICE:"] and "SELECTION" not in plan


ADAPTERS = [Series(), Frame(), LazyFrame()]
