"""A leaf's rows and columns, whichever library it comes from.

A leaf is one array, series or frame. An address is a leaf's path, followed by a column's name
if the leaf is a frame, and by the names of its fields if that column is a struct.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.convert.arrow import from_arrow
from tffeed.convert.cells import as_objects, fields_of_dicts, from_cells
from tffeed.convert.libraries import adapter_of
from tffeed.convert.numpy import from_array
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, KeyPath, describe

# The column names of each leaf that is a frame, and None for the other leaves. A struct column
# stands there as a path to each of its fields.
Layout = dict[KeyPath, list[str | KeyPath] | None]


class Verbatim(tuple[str | int, ...]):
    """The address of a column whose Python objects must not be converted."""


def column_labels(leaf: Any) -> list[Any] | None:
    """A frame's columns as it names them, or None if the leaf is no frame."""
    return adapter_of(leaf).labels(leaf)


def layout_of(leaves: Mapping[KeyPath, Any]) -> Layout:
    return {path: _names(leaf) for path, leaf in leaves.items()}


def _names(leaf: Any) -> list[str | KeyPath] | None:
    if (labels := column_labels(leaf)) is None:
        return None
    structs, names = adapter_of(leaf).structs(leaf), list[str | KeyPath]()
    for label in labels:
        paths = _field_paths(structs[label], (str(label),)) if label in structs else []
        names += [path for path in paths if path[1:]] or [str(label)]
    return names


def _fields(column: Any) -> Mapping[str, Any]:
    if isinstance(column, list):
        return fields_of_dicts(column)
    if isinstance(column, np.ndarray):
        return {name: column[name] for name in column.dtype.names or ()}
    return adapter_of(column).fields(column)


def _field_paths(column: Any, path: KeyPath) -> list[KeyPath]:
    fields = _fields(column).items()
    return [at for name, own in fields for at in _field_paths(own, (*path, name))] or [path]


def by_leaf(
    leaves: Mapping[KeyPath, Any], addresses: Iterable[Address]
) -> dict[KeyPath, list[Address]]:
    """Addresses, grouped by the leaf that holds them."""
    groups: dict[KeyPath, list[Address]] = {}
    for address in dict.fromkeys(addresses):
        path = address
        while path[1:] and path not in leaves:
            path = path[:-1]
        groups.setdefault(path, []).append(address)
    return groups


def frame_labels(frame: Any, path: KeyPath, addresses: Iterable[Address]) -> dict[Address, Any]:
    """The frame's own label for each address."""
    found: dict[Any, list[Any]] = {}
    for label in column_labels(frame) or ():
        found.setdefault(str(label), []).append(label)
    labels = {}
    for address in addresses:
        matches = found.get(address[len(path)], [])
        if len(matches) != 1:
            problem = "a duplicate column name. Rename one" if matches else "missing. Add it"
            raise DataError(f"{describe(address)} is {problem}, or leave it out with columns=.")
        labels[address] = matches[0]
    return labels


def n_rows(path: KeyPath, leaf: Any) -> int:
    shape = getattr(leaf, "shape", None)
    if isinstance(leaf, str | bytes) or not (
        hasattr(leaf, "__len__") if shape is None else len(shape)
    ):
        raise DataError(
            f"{describe(path)} is the single value {leaf!r}, not rows. Put rows in a list or an "
            "array; a tuple or a dict holds several inputs."
        )
    return len(leaf) if shape is None else int(shape[0])


def common_length(lengths: Mapping[KeyPath, int], where: str = "") -> int:
    (first, length), *others = lengths.items()
    for path, other in others:
        if other != length:
            raise DataError(
                f"{describe(first)} has {length} rows but {describe(path)} has {other}{where}. "
                "Give them the same length: one row of each belongs together."
            )
    return length


def check_aligned(leaves: Mapping[KeyPath, Any], first_row: int = 0) -> int:
    """The number of rows, on which all leaves must agree."""
    where = f", in the chunk that starts at row {first_row}" if first_row else ""
    length = common_length({path: n_rows(path, leaf) for path, leaf in leaves.items()}, where)
    if "pandas" in sys.modules and len(leaves) > 1:
        from tffeed.convert.pandas import check_indexes

        check_indexes(leaves, first_row)
    return length


def cut(leaf: Any, start: int, stop: int) -> Any:
    if isinstance(leaf, Column):
        return leaf.take(slice(start, stop))
    return getattr(leaf, "iloc", leaf)[start:stop]


def read_columns(
    leaves: Mapping[KeyPath, Any], addresses: Iterable[Address]
) -> dict[Address, Column]:
    """Convert the given addresses, and look at nothing else."""
    columns = {}
    for path, own in by_leaf(leaves, addresses).items():
        leaf, structs = leaves[path], dict[KeyPath, Mapping[str, Any]]()
        labels = {own[0]: None} if own == [path] else frame_labels(leaf, path, own)
        for address, label in labels.items():
            convert = _verbatim if isinstance(address, Verbatim) else to_column
            try:
                values = leaf if address == path else leaf[label]
                for depth in range(len(path) + 1, len(address)):
                    if (struct := address[:depth]) not in structs:
                        structs[struct] = _struct(struct, values)
                    values = structs[struct].get(str(address[depth]), np.full(len(values), np.nan))
                columns[address] = convert(values)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise DataError(
                    f"{describe(address)} has a type that Arrow cannot read ({error}). Cast it to "
                    "an ordinary one, or leave it out with columns=."
                ) from error
    return columns


def _verbatim(leaf: Any) -> Column:
    dtype = getattr(leaf, "dtype", getattr(leaf, "type", None))
    if getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None):  # A column would be in UTC.
        leaf = leaf.to_pylist() if hasattr(leaf, "to_pylist") else leaf.to_list()
    if isinstance(leaf, list) or (isinstance(dtype, np.dtype) and dtype.hasobject):
        return as_objects(leaf)
    return to_column(leaf)


def _struct(address: Address, values: Any) -> Mapping[str, Any]:
    """A chunk of nothing but gaps may show no fields."""
    fields = _fields(values)
    if not (fields or to_column(values).gaps().all() or all(own in (None, {}) for own in values)):
        raise DataError(f"{describe(address)} must have fields in every row, or be null there.")
    return fields


def to_column(leaf: Any) -> Column:
    leaf = adapter_of(leaf).plain(leaf)
    if isinstance(leaf, Column):
        return leaf
    if isinstance(leaf, list | range):
        return from_cells(leaf)
    if isinstance(leaf, pa.Array | pa.ChunkedArray):
        return from_arrow(leaf)
    if hasattr(leaf, "__arrow_c_stream__"):
        return from_arrow(pa.chunked_array(leaf))
    return from_array(leaf)


def require_rows(count: int) -> None:
    if not count:
        raise DataError(
            "The data is empty: x has no rows. Check the step that loads or filters it."
        )
