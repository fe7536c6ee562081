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
from tffeed.structure import ROLES, Array, Path, flatten_roles, rebuild
from tffeed.tf import bridge, wire
from tffeed.tf.bridge import Dataset
from tffeed.tf.hooks import Hooks
from tffeed.tf.lift import NeedsSample
from tffeed.tf.mapping import map_batches
from tffeed.tf.passes import Opener

Arrange = Callable[[Any, Any, Any], Any]  # Makes a dataset's element from x, y and weight.

# Every row carries its batch's seed pair and epoch, so that cutting needs no care.
_STAMP = Slot(("stamp",), np.dtype(np.int64), (3,))
_FILLER = Slot(("filler",), np.dtype(np.int32), ())  # And how many rows at its end are filler.


def elements(feed: Feed, hooks: Hooks | None, arrange: Arrange) -> tuple[Dataset, Opener]:
    if hooks is None:
        return _pull(feed, feed.slots, lambda raw: arrange(*map(raw.get, ROLES)))

    def apply(raw: dict[str, Any]) -> Any:
        return arrange(*hooks.apply(feed, raw))

    dataset, opener = _pull(feed, [*feed.slots, *_notes(feed, hooks)], dict)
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


def _notes(feed: Feed, hooks: Hooks) -> list[Slot]:
    """What hooks need beside a batch's data."""
    notes = [_STAMP] * hooks.need_stamp + [_FILLER] * feed.has_filler
    if feed.pad_values:  # The length of each row, for each padded leaf.
        notes.append(Slot(("lengths",), np.dtype(np.int32), (len(feed.pad_values),)))
    return notes


def _note(feed: Feed, path: Path, block: Block) -> Array:
    cut = block.cut
    if path == _STAMP.path:
        return feed.stamps(cut).repeat(cut.size, 0)
    if path == _FILLER.path:
        return np.full(cut.size * cut.batches, cut.pad, np.int32)
    owners = [("y", *key[1:]) if key[0] == "weight" else key for key in feed.pad_values]
    return np.stack([np.diff(block.unpadded[key]) for key in owners], 1).astype(np.int32)


def _send(feed: Feed, slots: list[Slot], block: Block) -> list[Array]:
    columns = [
        block.columns[path] if path[0] in ROLES else Column(_note(feed, path, block))
        for path, _, _ in slots
    ]
    return wire.send(columns, block.cut.size, block.cut.batches)


def _try_on_first_batch(feed: Feed, hooks: Hooks) -> None:
    """Run the hooks outside the graph, to see what their NumPy functions return."""
    with closing(ready(feed.look(lambda block: block))) as blocks:
        block = next(blocks)
    leaves = flatten_roles(*next(block.batches())[:3])
    leaves |= {s.path: _note(feed, s.path, block)[: block.cut.size] for s in _notes(feed, hooks)}
    # A second try with longer rows shows which axes follow the padding.
    longer = {path: leaves[path].repeat(2, axis=1) for path in feed.pad_values}
    tries = (
        [leaves, leaves | longer | {("lengths",): 2 * leaves["lengths",]}] if longer else [leaves]
    )
    with tf.init_scope():
        for arrays in tries:
            tensors = {path: tf.constant(array) for path, array in arrays.items()}
            hooks.apply(feed, {str(role): rebuild(tensors, str(role)) for role, *_ in tensors})
