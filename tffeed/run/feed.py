"""What a pass gives to its consumers."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tffeed.encode.encoder import Rows
from tffeed.encode.outputs import Slot
from tffeed.order.schedule import Cut
from tffeed.sources.column import Column
from tffeed.structure import Array, Path, rebuild

T = TypeVar("T")

Pass = Generator[T | None, None, None]
Make = Callable[[Cut, Rows], T]  # The last step of making a block, run ahead of the consumer.

ENDLESS = -1
POLL_SECONDS = 0.05


class Batch(NamedTuple):
    """One batch as NumPy arrays, which are the caller's to keep or change.

    Attributes:
        x, y, weight: In the structure that was given; None where there is none.
        index: Each row's position in the data first given.
        pad: How many rows at the end are filler.
        epoch: The number of the epoch.
        step: The number of this batch within its epoch.
    """

    x: Any
    y: Any
    weight: Any
    index: Array  # type: ignore[assignment]
    pad: int
    epoch: int
    step: int


class Block(NamedTuple):
    """Several finished batches in one set of arrays."""

    cut: Cut
    columns: dict[Path, Column]
    positions: Array

    def batches(self) -> Iterator[Batch]:
        _, _, count, size, _ = self.cut
        split = {path: _split(column, count, size) for path, column in self.columns.items()}
        roles = [_per_batch(rebuild(split, role), count) for role in ("x", "y", "weight")]
        # Batch._make, without a Python call for each batch.
        rows = zip(*roles, *places_of(self.cut, self.positions), strict=True)
        return map(tuple.__new__, repeat(Batch), rows)


def places_of(cut: Cut, positions: Array) -> list[Any]:
    """The index, pad, epoch and step of each batch, as four sequences."""
    epoch, first, count, size, pad = cut
    index = positions.reshape(count, size)
    return [index, [pad] * count, [epoch] * count, range(first, first + count)]


def _split(column: Column, count: int, size: int) -> Iterable[Array]:
    values = np.require(column.array(), requirements=["C", "W"])
    if column.offsets is None:
        return values.reshape(count, size, *values.shape[1:])
    bounds = pairwise(column.offsets[::size].tolist())
    return [values[a:b].reshape(size, (b - a) // size, *values.shape[1:]) for a, b in bounds]


def _per_batch(tree: Any, count: int) -> Iterable[Any]:
    """A structure of sequences as a sequence of structures."""
    if isinstance(tree, dict):
        rows = zip(*(_per_batch(child, count) for child in tree.values()), strict=True)
        return map(dict, map(zip, repeat(list(tree)), rows))
    if isinstance(tree, tuple):
        return zip(*(_per_batch(child, count) for child in tree), strict=True)
    return [None] * count if tree is None else tree


@dataclass(frozen=True)
class Feed:
    """One request for batches, checked and ready to run any number of times."""

    slots: tuple[Slot, ...]
    rows: int  # In a full batch, as far as that is known.
    batch_size: int | None  # Only if every batch has it.
    length: Callable[[], int | None]  # The batches in a pass that starts now.
    one_shot: bool
    one_by_one: bool  # Whether every block is a single batch.
    sharded: bool
    stamps: Callable[[Cut], Array]  # For hooks: each batch's seed pair and epoch.
    open: Callable[[Callable[[Block], Any]], Pass[Any]]
    # The same as `open`, but claims no epoch and takes no row from a one-shot stream.
    look: Callable[[Callable[[Block], Any]], Pass[Any]]


def ready(blocks: Pass[T]) -> Generator[T, None, None]:
    """A pass without its waiting signals."""
    try:
        yield from (block for block in blocks if block is not None)
    finally:
        blocks.close()
