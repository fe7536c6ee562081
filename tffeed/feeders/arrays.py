"""A feed as NumPy arrays: batch by batch, or all rows at once."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tffeed.encode.encoder import join
from tffeed.feeders.limits import check_fits
from tffeed.feeders.requests import Feeds
from tffeed.order.schedule import Cut
from tffeed.run.blocks import Batch, Block
from tffeed.run.feed import Feed, ready
from tffeed.run.sizing import BlockSizes
from tffeed.structure import ROLES, flatten_roles, rebuild

if TYPE_CHECKING:
    from tffeed.tf.hooks import Hooks


def numpy_batches(feed: Feed, hooks: "Hooks | None") -> Generator[Batch, None, None]:
    if hooks:
        from tffeed.tf.batches import hooked_batches

        return hooked_batches(feed, hooks)
    return _plain_batches(feed)


def all_rows(feeds: Feeds, feed: Feed, hooks: "Hooks | None") -> Batch:
    recipe, outputs = feeds.recipe, feeds.outputs("eval", bool(hooks and hooks.need_weights))
    row_bytes, fix = feeds.row_bytes(outputs), "Use batches() to go through it."
    check_fits((recipe.n_items or 0) // recipe.shard.workers, row_bytes, fix)
    if hooks and not any(slot.padded for slot in outputs.slots):
        return _joined(list(numpy_batches(feed, hooks)))
    # Finished as one batch, so that all rows are padded alike.
    sizes = BlockSizes((recipe.batch_size or 1) * row_bytes)
    parts, count = [], 0
    with closing(ready(recipe.run(list(outputs.fields), lambda _, rows: rows, sizes))) as blocks:
        for rows in blocks:
            parts.append(rows)
            count += rows.size
            check_fits(count, row_bytes, fix)
    block = Block.finish(outputs, Cut(0, 0, 1, count), join(parts))

    def only_block(convert: Callable[[Block], Any]) -> Any:
        yield convert(block)

    whole = replace(feed, rows=count, batch_size=count, open=only_block, look=only_block)
    [batch] = numpy_batches(whole, hooks)
    return batch


def _joined(batches: list[Batch]) -> Batch:
    parts = [flatten_roles(*batch[:3]) for batch in batches]
    leaves = {path: np.concatenate([part[path] for part in parts]) for path in parts[0]}
    x, y, weight = (rebuild(leaves, role) for role in ROLES)
    return Batch(x, y, weight, np.concatenate([batch.index for batch in batches]), 0, 0, 0)


def _plain_batches(feed: Feed) -> Generator[Batch, None, None]:
    with closing(ready(feed.open(lambda block: block))) as blocks:
        for block in blocks:
            yield from block.batches()
