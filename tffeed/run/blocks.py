"""What moves through a pass. A supply turns spans into parts, and stages work on their blocks."""

from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple, Protocol

from tffeed.core.column import Column
from tffeed.core.keys import Array, KeyPath
from tffeed.core.rows import Rows
from tffeed.order.schedule import Cut

# Beside the fields, until a block is finished: True where a row stands in for one that was skipped.
FILLER: KeyPath = ("filler",)


class Span(NamedTuple):
    """Consecutive steps of one epoch; without `stop`, up to its end."""

    epoch: int
    start: int
    stop: int | None = None


class Part(NamedTuple):
    """A block to be. `fetch` gives its rows, without filler, and may run on another thread."""

    cut: Cut
    fetch: Callable[[], Rows]


class Block(NamedTuple):
    """Several batches in one set of arrays."""

    cut: Cut
    columns: dict[KeyPath, Column]
    positions: Array
    unpadded: dict[KeyPath, Array]  # Once rows are padded, the offsets that they had before.


Stage = Callable[[Block], Block]


class Supply(Protocol):
    threads: int  # How many parts may be fetched at once. With 0, none is fetched ahead.

    def parts(self, spans: Iterable[Span]) -> Generator[Part | None, None, None]:
        """None says that the next part is not there yet."""

    def close(self) -> None: ...
