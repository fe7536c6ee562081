"""Read a feeder's encoded rows for its own sake: to count them, to describe them, to cache them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

from tffeed.core.keys import KeyPath
from tffeed.core.lazy import lazy
from tffeed.core.progress import progress
from tffeed.core.rows import Rows
from tffeed.order.schedule import Shard
from tffeed.run.blocks import Stage
from tffeed.run.passes import blocks
from tffeed.run.recipe import Recipe
from tffeed.run.request import Request
from tffeed.run.sizing import BlockSizes

_BATCH_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Scan(Request):
    """A request for some fields as the store has them, unfinished."""

    only: Sequence[KeyPath] = ()
    aligned: bool = False  # Whether a row that is skipped must keep its place.

    @property
    def on_error(self) -> Literal["raise", "fill", "omit"]:
        return "raise" if not self.skips else "fill" if self.aligned else "omit"

    @lazy
    def paths(self) -> Sequence[KeyPath]:
        return self.only

    @lazy
    def row_bytes(self) -> int:
        return self.recipe.item_bytes(self.only)

    @lazy
    def sizes(self) -> BlockSizes:
        return BlockSizes(self.rows * self.row_bytes)

    @property
    def stages(self) -> dict[str, Stage]:
        return {name: stage for name, stage in super().stages.items() if name != "finish"}

    @lazy
    def batch_size(self) -> int | None:
        recipe = self.recipe
        if recipe.by_position and recipe.shard.workers == 1:
            return max(1, _BATCH_BYTES // self.row_bytes)
        return recipe.batch_size  # That decides a shard's rows, and when a stream hands over.


def scan(
    recipe: Recipe, paths: Sequence[KeyPath], title: str, aligned: bool = False
) -> Iterator[Rows]:
    """The rows of all workers, in order, a few megabytes at a time."""
    recipe.require_items()
    request = Scan(replace(recipe, shard=Shard()), only=paths, aligned=aligned)
    with closing(blocks(request)) as made, progress(title, recipe.n_items, "rows") as bar:
        for block in made:
            yield Rows(block.columns, block.positions)
            bar.update(len(block.positions))
