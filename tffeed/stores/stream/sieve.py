"""Which of a stream's rows belong to one part of a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tffeed.convert.leaves import Layout
from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, Array, describe
from tffeed.encode.fields.binding import addresses_of, find_one
from tffeed.stores.stream.hashes import mixed, row_hashes

Raw = Mapping[Address, Column]


@dataclass(frozen=True)
class Sieve:
    """A row's hash is a point between 0 and 1. `bounds` cut that into stretches."""

    seed: int
    bounds: tuple[float, ...]
    stretches: tuple[int, ...]  # Those that are kept.
    groups: str | int | None  # The column to hash, if not all.


class Sifter:
    """The sieves of a part of a part, each with the columns that it hashes."""

    def __init__(self, sieves: Sequence[Sieve], layout: Layout) -> None:
        self._sieves = [(sieve, _hashed(sieve, layout)) for sieve in sieves]
        self.addresses = [address for _, own in self._sieves for address in own]

    def sifted(self, raw: Raw, first_row: int) -> tuple[Raw, Array]:
        """The rows that pass every sieve, and their positions in the stream."""
        if not self._sieves:
            return raw, np.arange(first_row, first_row + len(next(iter(raw.values()))))
        passes = []
        for depth, (sieve, addresses) in enumerate(self._sieves):
            if sieve.groups is None:
                hashes = sum(mixed(row_hashes(raw[at]), *at) for at in addresses)
            else:
                _refuse_gaps(addresses[0], raw[addresses[0]], first_row)
                hashes = row_hashes(raw[addresses[0]])
            points = mixed(np.asarray(hashes), "split", sieve.seed, depth) / 2.0**64
            is_kept = np.bincount(sieve.stretches, minlength=len(sieve.bounds) + 1) > 0
            passes.append(is_kept[np.searchsorted(sieve.bounds, points)])
        kept = np.flatnonzero(np.all(passes, axis=0))
        return {at: column.take(kept) for at, column in raw.items()}, first_row + kept


def _hashed(sieve: Sieve, layout: Layout) -> list[Address]:
    inputs = addresses_of(layout, "x")
    if sieve.groups is None:
        return [*inputs, *addresses_of(layout, "y")]
    return [find_one(inputs, sieve.groups, "groups")]


def _refuse_gaps(address: Address, column: Column, first_row: int) -> None:
    if column.offsets is None and column.values.ndim == 1 and (gaps := column.gaps()).any():
        raise DataError(
            f"groups has a missing value in row {first_row + gaps.argmax()} of "
            f"{describe(address)}. Fill it, or drop the row."
        )
