"""A stream's items are copied on receipt, and later turned into columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from tffeed.convert.cells import cell_kind
from tffeed.convert.copies import unshared
from tffeed.convert.leaves import Layout, check_aligned, layout_of, read_columns, to_column
from tffeed.convert.libraries import adapter_of
from tffeed.convert.records import addressable, other_keys
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import ROLES, Address, KeyPath, describe, flatten
from tffeed.stores.stream.stream import ENDED, Stream


class Parcel(NamedTuple):
    """Consecutive rows as they were received."""

    start: int
    size: int
    leaves: dict[KeyPath, Any]


class Packer(ABC):
    """Knows the structure of a stream's items from its first one."""

    layout: Layout
    merges = False  # Whether its items are single rows, so that parcels can be cut and joined.
    width = 1  # The entries that `pack` adds for each item.

    def __init__(self, stream: Stream, first: Any) -> None:
        self._paths = stream.paths
        # Tuples from a lone iterator are (x, y) or (x, y, weight).
        self._labelled = isinstance(first, tuple) and self._paths == [("x",)]
        if self._labelled and not 1 <= len(first) <= len(ROLES):
            raise DataError(
                f"The stream gives tuples of {len(first)} values, but a tuple is read as (x, y) or "
                "(x, y, weight). Yield a row's values as a list or a dict."
            )

    def leaves(self, item: Any, row: int) -> dict[KeyPath, Any]:
        if self._labelled and isinstance(item, tuple) and len(item) <= len(ROLES):
            parts: dict[KeyPath, Any] = {(ROLES[at],): own for at, own in enumerate(item)}
        else:
            parts = dict(zip(self._paths, item if self._paths[1:] else [item], strict=True))
        leaves: dict[KeyPath, Any] = {}
        for path, own in parts.items():
            if own is ENDED:
                longer = next(at for at, other in parts.items() if other is not ENDED)
                raise DataError(
                    f"{describe(path)} ended after {row} rows, but {describe(longer)} goes on. "
                    "Give them the same length: one row of each belongs together."
                )
            leaves |= flatten(own, path)
        return leaves

    @abstractmethod
    def pack(self, items: Iterator[Any], halt: list[bool], start: int, into: list[Any]) -> None:
        """Read the items into `into`. Another thread stops it early by appending to `halt`."""

    @abstractmethod
    def parcel(self, start: int, packed: list[Any]) -> Parcel: ...

    @abstractmethod
    def unpack(
        self, parcels: Sequence[Parcel], addresses: Iterable[Address]
    ) -> dict[Address, Column]:
        """The columns of one parcel, or of several consecutive ones if `merges`."""


class ChunkPacker(Packer):
    """For items that each hold many rows. Each is a parcel."""

    def __init__(self, stream: Stream, first: Any) -> None:
        super().__init__(stream, first)
        self.layout = layout_of(addressable(self.leaves(first, 0)))

    def pack(self, items: Iterator[Any], halt: list[bool], start: int, into: list[Any]) -> None:
        for item in items:
            leaves = self.leaves(item, start)
            if all(isinstance(leaf, list) and not leaf for leaf in leaves.values()):
                into.append(({}, 0))
                continue
            leaves = addressable(leaves)
            if leaves.keys() != self.layout.keys():
                raise DataError(other_keys(start, leaves, self.layout))
            size = check_aligned(leaves, start)
            into.append(({at: _own_copy(leaf) for at, leaf in leaves.items()}, size))

    def parcel(self, start: int, packed: list[Any]) -> Parcel:
        leaves, size = packed[0] if packed else ({}, 0)
        return Parcel(start, size, leaves)

    def unpack(
        self, parcels: Sequence[Parcel], addresses: Iterable[Address]
    ) -> dict[Address, Column]:
        [parcel] = parcels
        try:
            return read_columns(parcel.leaves, addresses)
        except DataError as error:
            raise DataError(f"In the chunk that starts at row {parcel.start}: {error}") from None


def _own_copy(leaf: Any) -> Any:
    if not (isinstance(leaf, list) or (isinstance(leaf, np.ndarray) and leaf.dtype == object)):
        return adapter_of(leaf).own_copy(leaf)
    if len(leaf) and (isinstance(leaf[0], PathLike) or cell_kind(leaf[0]) == "other"):
        return unshared(list(leaf))  # A `read` function gets paths and the like as they are.
    if (column := to_column(leaf)).kind == "mixed":  # It holds the stream's own objects.
        column.values = np.frompyfunc(unshared, 1, 1)(column.values)
    return column
