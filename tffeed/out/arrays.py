"""A request as NumPy arrays: batch by batch, or all rows at once."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import numpy as np

from tffeed.core.keys import ROLES, flatten_roles, rebuild
from tffeed.core.machine import check_fits
from tffeed.core.rows import Rows, join
from tffeed.out.batch import Batch, batches_of
from tffeed.run.passes import blocks
from tffeed.run.recipe import Recipe
from tffeed.run.request import Request
from tffeed.run.scan import Scan
from tffeed.stores.encoded import EncodedStore

_TOO_LARGE = "Use batches() to go through it."


def numpy_batches(request: Request) -> Generator[Batch, None, None]:
    if not request.hooks:
        return _plain_batches(request)
    from tffeed.out.tf.batches import hooked_batches

    return hooked_batches(request)


def all_rows(request: Request) -> Batch:
    recipe = request.recipe
    check_fits((recipe.n_items or 0) // recipe.shard.workers, request.row_bytes, _TOO_LARGE)
    with recipe.store.all_or_nothing():
        if request.hooks and not (request.skips or any(slot.padded for slot in request.slots)):
            return _joined(list(numpy_batches(request)))
        # Finished as one batch, so that all rows are padded alike.
        store = EncodedStore(recipe.schema, _collected(request))
        whole = Recipe(store, recipe.options.changed({"batch_size": None}, ()))
        [batch] = numpy_batches(replace(request, recipe=whole))
        return batch


def _collected(request: Request) -> Rows:
    parts, count = [], 0
    with closing(blocks(Scan(request.recipe, only=request.paths))) as made:
        for block in made:
            parts.append(Rows(block.columns, block.positions))
            check_fits(count := count + parts[-1].size, request.row_bytes, _TOO_LARGE)
    return join(parts)


def _joined(batches: list[Batch]) -> Batch:
    parts = [flatten_roles(*batch[:3]) for batch in batches]
    leaves = {path: np.concatenate([part[path] for part in parts]) for path in parts[0]}
    x, y, weight = (rebuild(leaves, role) for role in ROLES)
    return Batch(x, y, weight, np.concatenate([batch.index for batch in batches]), 0, 0, 0)


def _plain_batches(request: Request) -> Generator[Batch, None, None]:
    with closing(blocks(request)) as made:
        for block in made:
            yield from batches_of(block)
