"""What a pass gives to its consumers."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from tffeed.encode.encoder import Rows
from tffeed.encode.outputs import Label, Slot
from tffeed.order.epochs import EpochCounter
from tffeed.order.schedule import Cut
from tffeed.run.blocks import Block
from tffeed.structure import Array, Path

T = TypeVar("T")

Pass = Generator[T | None, None, None]
Make = Callable[[Cut, Rows], T]  # The last step of making a block, run ahead of the consumer.

ENDLESS = -1
POLL_SECONDS = 0.05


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
    batch_bytes: int  # Roughly, before the hooks.
    counter: EpochCounter | None  # Where its passes claim their epochs, if they do.
    reorders: bool  # Whether one epoch's order differs from the next one's.
    seed: int
    # For hooks:
    labels: dict[Path, Label]
    pad_values: dict[Path, object]
    has_filler: bool


def ready(blocks: Pass[T]) -> Generator[T, None, None]:
    """A pass without its waiting signals."""
    try:
        yield from (block for block in blocks if block is not None)
    finally:
        blocks.close()
