"""How much a block holds. This changes the speed, never the batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

from tffeed.machine import cores

_FIRST_BYTES = 256 << 10  # Small, so that the first batch comes at once.
_FULL_BYTES = 8 << 20  # Large enough to hide the cost of crossing into TensorFlow.
_BYTES_PER_COLUMN = 256 << 10  # Each column costs some calls per block, however few its rows.
_MOST_BYTES = 16 << 20
_MOST_BYTES_AHEAD = 128 << 20


@dataclass(frozen=True)
class BlockSizes:
    batch_bytes: int
    n_columns: int = 1

    @property
    def _full_bytes(self) -> int:
        return min(_MOST_BYTES, max(_FULL_BYTES, self.n_columns * _BYTES_PER_COLUMN))

    @property
    def one_by_one(self) -> bool:
        """Whether batches are so large that each is a block, which spares cutting it."""
        return 2 * self.batch_bytes > _FULL_BYTES

    @property
    def depth(self) -> int:
        """Blocks to make ahead."""
        block_bytes = max(self._full_bytes, self.batch_bytes)
        return max(1, min(cores() + 2, _MOST_BYTES_AHEAD // block_bytes))

    def limits(self) -> Iterator[int]:
        """The most batches in each block of a pass."""
        size = _FIRST_BYTES * self._full_bytes // _FULL_BYTES
        while size < self._full_bytes and not self.one_by_one:
            yield max(1, size // self.batch_bytes)
            size *= 4
        yield from repeat(1 if self.one_by_one else self._full_bytes // self.batch_bytes)
