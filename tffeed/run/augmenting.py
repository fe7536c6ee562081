"""The stage that augments a block's encoded rows, before their labels are finished."""

from collections.abc import Mapping
from dataclasses import replace

from tffeed.core.augments import ArrayAugment, RowType
from tffeed.core.keys import KeyPath, describe
from tffeed.order.random import row_draws
from tffeed.run.blocks import Block
from tffeed.run.recipe import Recipe


class Augmenting:
    def __init__(self, recipe: Recipe, augments: Mapping[KeyPath, ArrayAugment]) -> None:
        if recipe.window:
            raise ValueError(
                "Augment takes images, and the first axis of windows is time. Write augment as a "
                "function, or leave it out with with_options(augment=None)."
            )
        rows = {
            path: RowType(own.shape, own.numpy_dtype, own.rescales)
            for path, own in recipe.fields.items()
        }
        self._changes = {where: own.change(where, rows) for where, own in augments.items()}
        self._key = recipe.options.seed, recipe.shard.worker
        moved_by: dict[KeyPath, KeyPath] = {}
        for where, change in self._changes.items():
            for path in change.paths:
                if (other := moved_by.setdefault(path, where)) != where:
                    raise ValueError(
                        f"The augments of {describe(other)} and {describe(where)} would both move "
                        f"{describe(path)}, each in its own way. Pass one Augment for all of x."
                    )

    def __call__(self, block: Block) -> Block:
        columns = dict(block.columns)
        for where, change in self._changes.items():
            draws = row_draws(block.cut, change.draws, *self._key, *where)
            arrays = {path: columns[path].values for path in change.paths}
            for path, values in change.apply(arrays, draws).items():
                columns[path] = replace(columns[path], values=values)
        return block._replace(columns=columns)
