"""A block's batches as NumPy arrays."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from tffeed.core.column import Column
from tffeed.core.keys import ROLES, Array, rebuild
from tffeed.order.schedule import Cut
from tffeed.run.blocks import Block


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


def batches_of(block: Block) -> Iterator[Batch]:
    _, _, count, size, _ = block.cut
    split = {path: _split(column, count, size) for path, column in block.columns.items()}
    roles = [_per_batch(rebuild(split, role), count) for role in ROLES]
    # Batch._make, without a Python call for each batch.
    rows = zip(*roles, *places_of(block.cut, block.positions), strict=True)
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
