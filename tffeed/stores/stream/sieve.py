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


@dataclass(frozen=True)
class Sifter:
    """The sieves of a part of a part, each with the columns that it hashes."""

    sieves: Sequence[tuple[Sieve, Sequence[Address]]] = ()

    @classmethod
    def of(cls, sieves: Sequence[Sieve], layout: Layout) -> "Sifter":
        inputs = addresses_of(layout, "x")
        everything = [*inputs, *addresses_of(layout, "y")]
        return cls(
            [
                (
                    own,
                    everything if own.groups is None else [find_one(inputs, own.groups, "groups")],
                )
                for own in sieves
            ]
        )

    def __bool__(self) -> bool:
        return bool(self.sieves)

    @property
    def addresses(self) -> list[Address]:
        return [address for _, own in self.sieves for address in own]

    def sifted(self, raw: Raw, first_row: int) -> tuple[Raw, Array]:
        """The rows that pass every sieve, and their positions in the stream."""
        passes = []
        for depth, (sieve, addresses) in enumerate(self.sieves):
            if sieve.groups is None:
                hashes = sum(mixed(row_hashes(raw[at]), *at) for at in addresses)
            else:
                _refuse_gaps(addresses[0], raw[addresses[0]], first_row)
                hashes = row_hashes(raw[addresses[0]])
            points = mixed(np.asarray(hashes), "split", sieve.seed, depth) / 2.0**64
            passes.append(np.isin(np.searchsorted(sieve.bounds, points), sieve.stretches))
        kept = np.flatnonzero(np.all(passes, axis=0))
        return {at: column.take(kept) for at, column in raw.items()}, first_row + kept


def _refuse_gaps(address: Address, column: Column, first_row: int) -> None:
    if column.offsets is None and column.values.ndim == 1 and (gaps := column.gaps()).any():
        raise DataError(
            f"groups has a missing value in row {first_row + gaps.argmax()} of "
            f"{describe(address)}. Fill it, or drop the row."
        )
