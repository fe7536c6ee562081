"""What encode needs to know of any source, and how a chunked one hands over its rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tffeed.progress import progress
from tffeed.sources.column import Column
from tffeed.sources.leaves import Layout
from tffeed.structure import Array, Path, describe

T = TypeVar("T")

SAMPLE_ROWS = 10_000

# Turns a chunk's columns and first row into a result. It may run in another process.
Work = Callable[[dict[Path, Column], int], T]


class Source(ABC):
    complete = False  # Whether `sample` gives every row.

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def sample(self, addresses: Sequence[Path], labels: Collection[Path]) -> dict[Path, Column]:
        """Rows that show each column's type and shape. `tally` may be asked about `labels`."""

    def for_other_columns(self) -> "Source":
        """The source for a feeder that may read other columns of the same data."""
        return self

    def check_pairing(self, name: str) -> None:  # noqa: B027
        """Refuse values that are given beside the rows, if the rows have no order to go by."""

    @abstractmethod
    def tally(self, address: Path) -> Mapping[Any, int] | None:
        """How often each value of a label occurs, or None if the source cannot tell."""


class ChunkedSource(Source):
    """A source with known chunk edges that gives whole chunks, in any order."""

    @property
    @abstractmethod
    def edges(self) -> Array: ...

    @property
    def parallelism(self) -> int:
        """How many chunks it can read at once."""
        return 1

    @abstractmethod
    def read(
        self,
        jobs: Mapping[int, Work[T]],
        addresses: Sequence[Path],
        deliver: Callable[[int, T], None],
    ) -> None:
        """Run each chunk's job, and deliver the results. An error in `deliver` stops the rest."""

    def require_fixed_rows(self, addresses: Sequence[Path], chunks: Collection[int]) -> None:
        """Refuse, now or when they are read, if rows move between or within these chunks."""

    def tally(self, address: Path) -> Counter[Any]:
        total: Counter[Any] = Counter()
        for counts in self.scan(address, count_values):
            total.update(counts)
        return total

    def known_tally(self, address: Path) -> Counter[Any] | None:
        """The tally, if it costs no reading."""
        return None

    def scan(self, address: Path, summarise: Callable[[Column], T]) -> list[T]:
        """A summary of each chunk of one column."""
        chunks = np.flatnonzero(np.diff(self.edges)).tolist()
        results: dict[int, T] = {}
        with progress(f"Scanning {describe(address)}", len(chunks), "chunks") as bar:

            def deliver(chunk: int, result: T) -> None:
                results[chunk] = result
                bar.update()

            self.read(dict.fromkeys(chunks, partial(_summary, summarise)), [address], deliver)
        return [results[chunk] for chunk in chunks]


def _summary(summarise: Callable[[Column], T], columns: dict[Path, Column], first_row: int) -> T:
    return summarise(*columns.values())


def count_values(column: Column) -> Counter[Any]:
    """The occurrences of each value that is present. Cells of mixed types are left to encode."""
    if column.kind == "mixed":
        return Counter(cell for cell in column.values.ravel() if isinstance(cell, str | bytes))
    values = column.values.toarray() if column.sparse else column.values
    values, counts = np.unique(values[~column.gaps()], return_counts=True)
    found = values.tolist() if column.words is None else column.words.take(values).to_pylist()
    total: Counter[Any] = Counter()
    for value, count in zip(found, counts.tolist(), strict=True):
        total[value] += count
    return total
