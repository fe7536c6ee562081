"""What a backup knows its feeder by: a digest of the data, and one of each option in use."""

import zlib
from collections.abc import Iterable
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

import numpy as np

from tffeed.core.arguments import DrawnSeed
from tffeed.core.column import Column
from tffeed.core.digests import digest_of
from tffeed.core.options import DATA, ENCODES
from tffeed.order.schedule import Shard
from tffeed.run.passes import blocks
from tffeed.run.recipe import Recipe
from tffeed.run.scan import Scan
from tffeed.stores.base import Access

_MOST_BYTES = 256 << 20  # Of each field. Of more, evenly spaced stretches are compared.
_STRETCHES = 64
_MOST_OBJECTS = 4096  # Of a stretch. Each costs a Python call.
_ROWS_AT_EACH_END = 256
_FREE_TO_CHANGE = ("workers", "on_error")  # They change none of the batches so far.


def require_repeatable(recipe: Recipe, within_epochs: bool) -> None:
    recipe.store.require(Access.AGAIN, "backup_dir")
    if within_epochs:
        recipe.require_steps("save_freq")
    if isinstance(recipe.options.seed, DrawnSeed):
        raise ValueError(
            "With random_state=None a restarted run would have another order, so it could not go "
            "on from a backup. Give random_state a number."
        )


def fingerprint(recipe: Recipe, for_all_workers: bool) -> dict[str, str]:
    options = recipe.options
    skipped = {*options.names(DATA | ENCODES), *_FREE_TO_CHANGE}  # The rows and encoding show most.
    named = {
        own.name: value
        for own in fields(options)
        if own.name not in skipped
        and digest_of(value := getattr(options, own.name)) != digest_of(own.default)
    }
    named["random_state"], named["encoding"] = options.seed, recipe.schema.to_json()
    named["shard"] = recipe.shard.workers if for_all_workers else recipe.shard
    # Each feeder of a mix has a `read` and an encoding of its own.
    members = [fingerprint(member, False) for member in recipe.store.members]
    named["data"] = recipe.n_items, members or _rows(recipe), _part(recipe)
    named["weights of the mix"] = recipe.shares
    return {name: digest_of(value) for name, value in named.items()}


def _part(recipe: Recipe) -> Any:
    window = recipe.window and (recipe.window.length, recipe.window.horizon, recipe.window.ahead)
    rows = None if recipe.part is None else _checksum([Column(recipe.positions)])
    return window, rows, recipe.sieves


def _rows(recipe: Recipe) -> list[int]:
    """All rows where that is cheap, else those that are."""
    store, paths = recipe.store, list(recipe.store.fields)
    if reading := store.reading(paths):  # What is read may be drawn at random, or fail.
        store, paths = reading.given, reading.fetched
        recipe = replace(recipe, store=store)
    if store.access == Access.ANY_ROW:
        return [
            _checksum(store.take([path], rows)[path] for rows in _stretches(recipe, path))
            for path in paths
        ]
    if store.access == Access.BY_CHUNK:
        n = store.n_rows or 0
        first = np.arange(min(n, _ROWS_AT_EACH_END, 1 + _MOST_BYTES // recipe.item_bytes(paths)))
        rows = np.union1d(first, n - 1 - first)
        columns = store.load(paths, rows, lambda: False).take(paths, slice(0, len(rows)))
        return [_checksum([column]) for column in columns.values()]
    with closing(blocks(Scan(replace(recipe, shard=Shard()), only=paths))) as made:
        block = next(made)
    return [_checksum([own.take(slice(0, block.cut.size))]) for own in block.columns.values()]


def _stretches(recipe: Recipe, path: Any) -> Iterable[slice]:
    n = recipe.store.n_rows or 0
    most = max(1, _MOST_BYTES // _STRETCHES // max(1, recipe.store.row_bytes(path)))
    starts = range(0, n, max(most, -(-n // _STRETCHES)))
    return (slice(start, min(n, start + most)) for start in starts)


def _checksum(columns: Iterable[Column]) -> int:
    total = 0
    for column in columns:
        values = column.dense().array()
        if values.dtype.hasobject:
            values = np.array(digest_of(*values.flat[:: 1 + values.size // _MOST_OBJECTS]).encode())
        for part in (values, *([] if column.offsets is None else [column.lengths])):
            total = zlib.crc32(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data, total)
    return total
