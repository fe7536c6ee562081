"""How much a block holds. This changes the speed, never the batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

from tffeed.core.machine import cores

_FIRST_BYTES = 256 << 10  # Small, so that the first batch comes at once.
_FULL_BYTES = 16 << 20  # Large enough to hide the hand-overs between threads.
_MOST_BYTES_AHEAD = 128 << 20
_BATCHES_PER_CORE = 4  # In the hooks at once, so that no core waits for a hand-over.


@dataclass(frozen=True)
class BlockSizes:
    batch_bytes: int

    @property
    def one_by_one(self) -> bool:
        """Whether batches are so large that each is a block, which spares cutting it."""
        return 2 * self.batch_bytes > _FULL_BYTES

    @property
    def depth(self) -> int:
        """Blocks to make ahead."""
        return max(1, min(cores() + 1, _MOST_BYTES_AHEAD // max(_FULL_BYTES, self.batch_bytes)))

    @property
    def in_hooks(self) -> int:
        """Batches that the hooks work on, or hold ready, at once."""
        wanted = cores() * (1 if self.one_by_one else _BATCHES_PER_CORE)
        return min(wanted, max(2, _MOST_BYTES_AHEAD // self.batch_bytes))

    def fit_first_block(self, batches: int) -> bool:
        return batches * self.batch_bytes <= _FIRST_BYTES

    def limits(self) -> Iterator[int]:
        """The most batches in each block of a pass."""
        size = _FIRST_BYTES
        while size < _FULL_BYTES:
            yield max(1, size // self.batch_bytes)
            size *= 4
        yield from repeat(max(1, _FULL_BYTES // self.batch_bytes))
