"""A feed as a `tf.data.Dataset`, and as NumPy batches that have been through the hooks."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf

from tffeed.encode.outputs import Slot
from tffeed.order.schedule import Cut
from tffeed.run.feed import ENDLESS, Batch, Block, Feed, Pass, places_of, ready
from tffeed.sources.column import Column
from tffeed.structure import ROLES, Array, describe, flatten, flatten_roles, rebuild
from tffeed.tf import bridge, wire
from tffeed.tf.bridge import Dataset
from tffeed.tf.hooks import Hooks
from tffeed.tf.lift import NeedsSample
from tffeed.tf.mapping import map_batches
from tffeed.tf.passes import Opener

Arrange = Callable[[Any, Any, Any], Any]  # Makes a dataset's element from x, y and weight.

# Every row carries its batch's seed pair and epoch, so that cutting needs no care.
_STAMP = Slot(("stamp",), np.dtype(np.int64), (3,))


class FeederDataset(tf.data.Dataset):  # type: ignore[misc]
    """Runs without tf.data's autotuner, which costs more than a small batch does.

    An option would spread to the steps that a user appends and slow those down, so it is set
    only where this very dataset is consumed.
    """

    def __init__(self, dataset: Dataset, length: Callable[[], int | None] | None) -> None:
        self._dataset, self._length = dataset, length
        self._untuned = dataset.with_options(_untuned())
        super().__init__(tf.data.experimental.to_variant(dataset))

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def _inputs(self) -> list[Dataset]:
        return [self._dataset]

    def __iter__(self) -> Any:
        return iter(self._untuned)

    def reduce(self, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
        return self._untuned.reduce(initial_state, reduce_func, name)

    def cardinality(self) -> Any:
        # For lengths that cannot be built into the graph, such as the rest of a one-shot stream.
        length = self._length() if self._length else None
        return super().cardinality() if length is None else tf.constant(length, tf.int64)


def _untuned() -> Any:
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return options


def element(x: Any, y: Any, weight: Any) -> Any:
    """A batch as Keras takes it, which would read a bare tuple x as (x, y)."""
    if y is None:
        return (x,) if isinstance(x, tuple) else x
    return (x, y) if weight is None else (x, y, weight)


def make_dataset(feed: Feed, hooks: Hooks | None, arrange: Arrange = element) -> Dataset:
    dataset, _ = _elements(feed, hooks, arrange)
    if arrange is element:
        _check_weight_axes(dataset.element_spec, feed.rows)
    # Across workers, Keras 2 splits each batch of a shard again, yet would stop at this length.
    unstated = feed.one_shot or (feed.sharded and _among_workers())
    if not unstated and (length := feed.length()) is not None:
        count = tf.data.INFINITE_CARDINALITY if length == ENDLESS else length
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    dataset = dataset.with_options(_inherited(feed))
    return FeederDataset(dataset, feed.length if unstated else None)


def _among_workers() -> bool:
    return any("/job:" in device.name for device in tf.config.list_logical_devices("CPU"))


def _check_weight_axes(spec: Any, rows: int) -> None:
    """Keras's regression losses drop the last axis, and then broadcast against the weights."""
    if not (isinstance(spec, tuple) and len(spec) == 3):
        return
    weights = flatten(spec[2], ("y",))
    for path, label in flatten(spec[1], ("y",)).items():
        axes = label.shape[1:].as_list()
        if path not in weights or not label.dtype.is_floating or weights[path].shape[1:] != axes:
            continue
        shape = [rows, *axes]
        if axes[-1:] not in ([], [1]) and all(b and a in (1, b) for a, b in pairwise(shape)):
            raise ValueError(
                f"{describe(path)} and its weights have the shape {tuple(shape)}. Keras would "
                "average the loss over the last axis, and line the weights up with the wrong one. "
                "Give the labels (output_map=lambda y: y[..., None]) and the model's output a last "
                "axis of 1. For a loss of your own, another batch_size will do."
            )


def hooked_batches(feed: Feed, hooks: Hooks) -> Generator[Batch, None, None]:
    sent: deque[tuple[Cut, Array]] = deque()  # What a Batch holds beside its tensors.

    def noting(convert: Callable[[Block], Any]) -> Pass[Any]:
        with closing(feed.open(lambda b: (convert(b), b.cut, b.positions))) as blocks:
            for block in blocks:
                if block:
                    sent.append(block[1:])
                yield block and block[0]

    dataset, opener = _elements(replace(feed, open=noting), hooks, _by_role)
    dataset = dataset.with_options(_inherited(feed).merge(_untuned()))

    def batches() -> Generator[Batch, None, None]:
        places: Iterator[Any] = iter(())
        try:
            for tensors in dataset:
                if not (place := next(places, None)):
                    places = zip(*places_of(*sent.popleft()), strict=True)
                    place = next(places)
                yield Batch(*(_to_numpy(tensors.get(role)) for role in ROLES), *place)
        except tf.errors.OpError:
            if opener.error:
                raise opener.error from None  # As it was raised, not as TensorFlow rewraps it.
            raise

    return batches()


def specs_after(feed: Feed, hooks: Hooks) -> dict[str, Any]:
    """The specs of x, y and weight as the hooks leave them."""
    return dict(_elements(feed, hooks, _by_role)[0].element_spec)


def _by_role(*batch: Any) -> dict[str, Any]:
    return {role: part for role, part in zip(ROLES, batch, strict=True) if part is not None}


def _to_numpy(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _to_numpy(child) for key, child in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map(_to_numpy, tree))
    return tree.numpy() if hasattr(tree, "numpy") else tree


def _inherited(feed: Feed) -> Any:
    """The options that must also hold for whatever a user builds on the dataset."""
    options = tf.data.Options()
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.OFF if feed.sharded else policy.DATA
    options.experimental_warm_start = False  # An iterator that is never read claims no epoch.
    if feed.one_shot:  # A prefetch that tf.data adds by itself would drop rows for good.
        options.autotune.enabled = False
        options.experimental_optimization.inject_prefetch = False
    return options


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


def _elements(feed: Feed, hooks: Hooks | None, arrange: Arrange) -> tuple[Dataset, Opener]:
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
