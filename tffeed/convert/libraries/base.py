"""What a library's file can say about its classes. The defaults suit whatever NumPy converts."""

import copy
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tffeed.core.keys import KeyPath

# How pandas and dask store a nameless index in Arrow. Fed as a column, it could leak the label.
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def own_names(names: list[str]) -> list[str]:
    return [name for name in names if not _STORED_INDEX.fullmatch(name)]


class Pieces(NamedTuple):
    """A lazy table's rows, as Arrow tables that can be read in any order."""

    lengths: list[int]
    read: Callable[[int, list[str]], Any]  # Some columns of one piece.


class Adapter:
    module = ""
    classes: tuple[str, ...] = ()
    cell_kind: str | None = None  # As one value among others: "text", "list" and so on.
    is_rows = False  # Whether it holds rows in memory, though it offers no array interface.

    def recognises(self, cls: type) -> bool:
        library = sys.modules.get(self.module)
        return any(issubclass(cls, getattr(library, name, ())) for name in self.classes)

    def cell(self, value: Any) -> Any:
        """One value as text, a number or a NumPy array."""
        array = np.asanyarray(value)
        return array if array.ndim else array[()]

    def check_together(self, leaves: Mapping[KeyPath, Any]) -> None:
        """Refuse wrappers of this kind whose rows do not belong together."""

    def unwrapped(self, leaf: Any) -> Any:
        """The data that it only wraps. This comes before a store is chosen, and copies nothing."""
        return leaf

    def by_rows(self, leaf: Any) -> Any:
        """The same data in a form that has a length and can be sliced."""
        return leaf

    def plain(self, leaf: Any) -> Any:
        """The values as a list, a NumPy or Arrow array, or a `Column`."""
        return leaf

    def own_copy(self, leaf: Any) -> Any:
        """A chunk that no later change by its stream can reach."""
        return copy.deepcopy(leaf)

    def labels(self, leaf: Any) -> list[Any] | None:
        """A frame's columns as it names them, or None if it is no frame."""
        names = getattr(getattr(leaf, "dtype", None), "names", None)
        return list(names) if names else None

    def structs(self, frame: Any) -> Mapping[Any, Any]:
        """The columns that may have fields, each with no more rows than it takes to show them."""
        return {}

    def fields(self, column: Any) -> Mapping[str, Any]:
        """A struct column's own columns; none for any other column."""
        return {}


class LazyTable(Adapter):
    """A table that is not in memory. It is read as Arrow tables."""

    def empty(self, table: Any) -> Any:
        """Its columns without any rows."""
        raise NotImplementedError

    def scan(self, table: Any, columns: list[str]) -> Iterator[Any]:
        """Some columns from the first row to the last, a few rows at a time."""
        raise NotImplementedError

    def pieces(self, table: Any, size: int) -> Pieces | None:
        """Best of about `size` bytes. None if reading one would mean reading those before it."""
        return None

    def labels(self, leaf: Any) -> list[Any]:
        return own_names(self.empty(leaf).column_names)

    def structs(self, frame: Any) -> Mapping[Any, Any]:
        empty = self.empty(frame)
        return dict(zip(empty.column_names, empty.columns, strict=True))
