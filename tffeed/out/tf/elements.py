"""A request's batches in the graph: pulled from Python, put through the hooks, and arranged."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tffeed.core.keys import ROLES, flatten_roles, rebuild
from tffeed.out.batch import batches_of
from tffeed.out.tf import bridge, wire
from tffeed.out.tf.bridge import Dataset
from tffeed.out.tf.hooks.apply import apply_hooks
from tffeed.out.tf.hooks.draws import NeedsSeed
from tffeed.out.tf.hooks.lift import NeedsSample
from tffeed.out.tf.hooks.mapping import map_batches
from tffeed.out.tf.hooks.weights import lined_up
from tffeed.out.tf.length import with_length
from tffeed.out.tf.sender import Sender, note, notes
from tffeed.run.passes import blocks
from tffeed.run.request import Request

Arrange = Callable[[Any, Any, Any], Any]  # Makes a dataset's element from x, y and weight.


def elements(
    request: Request, arrange: Arrange, around: Callable[[Any], Any] = lambda hooked: hooked
) -> tuple[Dataset, Sender]:
    """`around` may wrap the function that puts a batch through the hooks."""
    if not request.hooks:
        return _pull(request, request.slots, lambda raw: arrange(*map(raw.get, ROLES)))

    @around
    def hooked(raw: dict[str, Any]) -> Any:
        x, y, weight = apply_hooks(request, raw)
        return arrange(x, y, lined_up(y, weight))

    def mapped(seeded: bool) -> tuple[Dataset, Sender]:
        dataset, sender = _pull(request, [*request.slots, *notes(request, seeded)], dict)
        try:
            return map_batches(dataset, hooked, request), sender
        except NeedsSample:
            _try_on_first_batch(request)
            return map_batches(dataset, hooked, request), sender

    try:
        return mapped(seeded=False)
    except NeedsSeed:
        return mapped(seeded=True)


def _pull(
    request: Request, slots: Any, arrange: Callable[[dict[str, Any]], Any]
) -> tuple[Dataset, Sender]:
    places = {slot.path: place for place, slot in enumerate(slots)}
    layout = arrange({str(role): rebuild(places, str(role)) for role, *_ in places})
    ordered = [slots[place] for place in tf.nest.flatten(layout)]
    specs = [
        tf.TensorSpec([request.static_batch_size, *s.static_shape], wire.tensor_dtype(s))
        for s in ordered
    ]
    sender = Sender(request, ordered)
    spec = tf.nest.pack_sequence_as(layout, specs)
    dataset = bridge.pull(sender, sender.wire, spec, request)
    # Stated after the hooks, the length would fail for ever once ignore_errors() skips a batch.
    return with_length(dataset, request), sender


def _try_on_first_batch(request: Request) -> None:
    """Run the hooks outside the graph, to see what their NumPy functions return."""
    with closing(blocks(replace(request, look=True))) as made:
        block = next(made)
    leaves = flatten_roles(*next(batches_of(block))[:3])
    leaves |= {s.path: note(request, s.path, block)[: block.cut.size] for s in notes(request)}
    # A second try with longer rows shows which axes follow the padding.
    factors = {
        at: 1 if pad.static_length else 2 for at, pad in request.outputs.pad_values().items()
    }
    longer = {path: leaves[path].repeat(factor, axis=1) for path, factor in factors.items()}
    tries = [leaves]
    if longer:
        tries.append(
            leaves
            | longer
            | {("lengths",): leaves["lengths",] * np.array([*factors.values()], np.int32)}
        )
    with tf.init_scope():
        for arrays in tries:
            tensors = {path: tf.constant(array) for path, array in arrays.items()}
            apply_hooks(request, {str(role): rebuild(tensors, str(role)) for role, *_ in tensors})
