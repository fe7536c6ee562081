"""A feed's batches in the graph: pulled from Python, put through the hooks, and arranged."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tffeed.encode.outputs import Slot
from tffeed.run.blocks import Block
from tffeed.run.feed import Feed, ready
from tffeed.sources.column import Column
from tffeed.structure import ROLES, Array, flatten_roles, rebuild
from tffeed.tf import bridge, wire
from tffeed.tf.bridge import Dataset
from tffeed.tf.hooks import Hooks
from tffeed.tf.lift import NeedsSample
from tffeed.tf.mapping import map_batches
from tffeed.tf.passes import Opener

Arrange = Callable[[Any, Any, Any], Any]  # Makes a dataset's element from x, y and weight.

# Every row carries its batch's seed pair and epoch, so that cutting needs no care.
_STAMP = Slot(("stamp",), np.dtype(np.int64), (3,))


def elements(feed: Feed, hooks: Hooks | None, arrange: Arrange) -> tuple[Dataset, Opener]:
    if hooks is None:
        return _pull(feed, feed.slots, lambda raw: arrange(*map(raw.get, ROLES)))

    def apply(raw: dict[str, Any]) -> Any:
        stamp = raw["stamp"][0] if hooks.need_stamp else None
        return arrange(*hooks.apply(raw["x"], raw.get("y"), raw.get("weight"), stamp))

    dataset, opener = _pull(feed, [*feed.slots, _STAMP] if hooks.need_stamp else feed.slots, dict)
    hooked = partial(map_batches, dataset, apply, feed)
    try:
        return hooked(), opener
    except NeedsSample:
        _try_on_first_batch(feed, hooks)
        return hooked(), opener


def specs_after(feed: Feed, hooks: Hooks) -> dict[str, Any]:
    """The specs of x, y and weight as the hooks leave them."""
    return dict(elements(feed, hooks, by_role)[0].element_spec)


def by_role(*batch: Any) -> dict[str, Any]:
    return {role: part for role, part in zip(ROLES, batch, strict=True) if part is not None}


def _pull(
    feed: Feed, slots: Any, arrange: Callable[[dict[str, Any]], Any]
) -> tuple[Dataset, Opener]:
    places = {slot.path: place for place, slot in enumerate(slots)}
    layout = arrange({str(role): rebuild(places, str(role)) for role, *_ in places})
    ordered = [slots[place] for place in tf.nest.flatten(layout)]
    specs = [tf.TensorSpec([feed.batch_size, *s.shape], wire.tensor_dtype(s)) for s in ordered]
    opener = Opener(partial(feed.open, partial(_send, feed, ordered)), wire.nothing(ordered))
    spec = tf.nest.pack_sequence_as(layout, specs)
    return bridge.pull(opener, ordered, spec, feed.one_by_one, not feed.one_shot), opener


def _send(feed: Feed, slots: list[Slot], block: Block) -> list[Array]:
    columns = block.columns
    if _STAMP in slots:
        columns = columns | {_STAMP.path: Column(feed.stamps(block.cut).repeat(block.cut.size, 0))}
    return wire.send([columns[slot.path] for slot in slots], block.cut.size, block.cut.batches)


def _try_on_first_batch(feed: Feed, hooks: Hooks) -> None:
    """Run the hooks outside the graph, to see what their NumPy functions return."""
    with closing(ready(feed.look(lambda block: block))) as blocks:
        block = next(blocks)
    leaves = flatten_roles(*next(block.batches())[:3])
    # A second try with longer rows shows which axes follow the padding.
    longer = {slot.path: leaves[slot.path].repeat(2, axis=1) for slot in feed.slots if slot.padded}
    with tf.init_scope():
        for arrays in [leaves, leaves | longer] if longer else [leaves]:
            tensors = {path: tf.constant(array) for path, array in arrays.items()}
            x, y, weight = (rebuild(tensors, role) for role in ROLES)
            hooks.apply(x, y, weight, tf.constant(feed.stamps(block.cut)[0]))
