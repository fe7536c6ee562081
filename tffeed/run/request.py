"""One request for batches: checked when it is made, and then run any number of times."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, Literal, NamedTuple, get_args

from tffeed.core.arguments import choice, whole
from tffeed.core.augments import Augments
from tffeed.core.column import LONG_TEXT_BYTES
from tffeed.core.keys import Array, KeyPath, of_role
from tffeed.core.lazy import lazy
from tffeed.core.machine import check_fits
from tffeed.core.options import HOOK, LastBatch, Mode, last_batch_policy
from tffeed.core.signatures import need_weights
from tffeed.encode.codecs import ClassWeights
from tffeed.encode.outputs import Outputs, Slot
from tffeed.order.epochs import EpochCounter
from tffeed.order.mix.shares import Shares
from tffeed.order.random import hook_stamps
from tffeed.order.samplers.base import EpochOrder
from tffeed.order.schedule import Cut, Schedule
from tffeed.run.augmenting import Augmenting
from tffeed.run.blocks import FILLER, Block, Span, Stage
from tffeed.run.recipe import Recipe
from tffeed.run.sizing import BlockSizes
from tffeed.stores.base import Access

ENDLESS = -1

_PADDING_OVERHEAD = 8  # Padding, and the positions that place it, beside a row's own size.
_LONG_TEXT_OVERHEAD = 4  # Each string is allocated apart, and small blocks reuse that memory.
_ID_BYTES = 8
_FEWEST_STEPS = 32  # A stream's first rows may be shorter than the rest.


class Training(NamedTuple):
    """What all training passes of one feeder share."""

    counter: EpochCounter
    class_weights: Mapping[KeyPath, ClassWeights]
    order: EpochOrder | None  # From the samplers, if any is on.
    length: int | None = None  # Of that order, unless it holds as many items as the feeder.


@dataclass(frozen=True, eq=False)
class Request:
    recipe: Recipe
    mode: Mode = "eval"
    training: Training | None = None  # In "train" only.
    epochs: int | None = 1
    start_step: int | None = None
    last_batch: LastBatch | None = None
    weigh: bool = False  # Give weights even if all are 1.
    look: bool = False  # Use up no epoch, and no row of a one-shot stream.
    pace: int = 1  # The fewest rows that a stream is to hand over at once.
    _augmenting: dict[str, Stage] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        choice("mode", self.mode, get_args(Mode))
        last_batch_policy("last_batch", self.policy)
        if self.epochs is not None and whole("epochs", self.epochs, 1) > 1 and self.one_shot:
            raise ValueError(
                f"An iterator gives its rows only once, not {self.epochs} times. Pass a function "
                "that returns a new iterator for each epoch, or use feeder.cache()."
            )
        if self.start_step is not None:
            self._require_training_steps("start_step")
            whole("start_step", self.start_step, 0)
        if self.policy == "roll_over":
            self._require_training_steps("roll_over")
        if self.mode == "train" and self.sharded and self.recipe.drawn:
            self.recipe.drawn.require_repeatable("shard")
        self.recipe.options.check_last_batch(self.policy)
        if self.batch_size is None and self.policy != "keep":
            raise ValueError(
                f"last_batch={self.policy!r} needs a batch_size; pass chunked=True with it."
            )
        fix = "Lower batch_size, or for many classes pass one_hot=False."
        check_fits(self.rows, self.row_bytes, fix)
        if on_arrays := self._augments.on_arrays:
            self._augmenting["augment"] = Augmenting(self.recipe, on_arrays)

    def _require_training_steps(self, name: str) -> None:
        if self.mode != "train":
            raise ValueError(
                f'{name} is for "train". {self.mode!r} gives every row once, in order.'
            )
        self.recipe.require_steps(name)
        if self.recipe.drawn:
            self.recipe.drawn.require_repeatable(name)

    # Which rows come when.

    @property
    def policy(self) -> LastBatch:
        if self.last_batch is not None:
            return self.last_batch
        return self.recipe.options.last_batch if self.mode == "train" else "keep"

    @property
    def seed(self) -> int | None:
        return self.recipe.seed if self.training else None

    @property
    def shares(self) -> Shares | None:
        return self.recipe.shares if self.training else None

    @property
    def one_shot(self) -> bool:
        return self.recipe.store.access == Access.ONCE

    @property
    def sharded(self) -> bool:
        return self.recipe.shard.workers > 1

    @property
    def counter(self) -> EpochCounter | None:
        """Where its passes claim their epochs, if they do."""
        return self.training.counter if self.training and self.start_step is None else None

    @property
    def reorders(self) -> bool:
        """Whether one epoch's order differs from the next one's."""
        if self.training is None:
            return False
        sampled = bool(self.training.order or self.shares)
        return self.recipe.options.shuffle or sampled or self.policy == "roll_over"

    @lazy
    def batch_size(self) -> int | None:
        return self.recipe.batch_size

    def schedule_of(self, n: int) -> Schedule:
        return Schedule(n, self.batch_size or 1, self.policy, self.recipe.shard)

    @lazy
    def schedule(self) -> Schedule | None:
        """None for a stream whose steps are not known beforehand."""
        n = (self.training and self.training.length) or self.recipe.n_items
        return self.schedule_of(n) if n and self.batch_size else None

    def claim(self) -> Iterator[Span]:
        """The epochs of a new pass. Unless it only looks, a training pass moves the counter."""
        first, step = 0, 0
        if self.start_step is not None and self.schedule:
            first, step = divmod(self.start_step, self.schedule.steps)
        elif self.counter and self.look:
            first = self.counter.next
        elif self.counter:
            steps = self.schedule.steps if self.schedule else None
            first, step = self.counter.claim(self.epochs, steps, self.one_shot)
        epochs = count(first) if self.epochs is None else range(first, first + self.epochs)
        skipped, step = divmod(step, self.schedule.steps) if self.schedule else (0, 0)
        left = islice(epochs, skipped, None)
        return (Span(epoch, step if epoch == first + skipped else 0) for epoch in left)

    def length(self) -> int | None:
        """The batches in a pass that starts now."""
        if self.epochs is None:
            return None if self.one_shot else ENDLESS
        if self.batch_size is None:
            return (steps := self.recipe.steps) and self.epochs * steps
        if (schedule := self.schedule) and self.one_shot:
            left = self.recipe.store.rows_left or 0
            enough = left >= (schedule.batch_size if self.policy == "discard" else 1)
            schedule = self.schedule_of(left) if enough else None
        if schedule is None:
            return None
        return self.epochs * schedule.steps - (self.start_step or 0) % schedule.steps

    def stamps(self, cut: Cut) -> Array:
        """For hooks: each batch's seed pair and epoch."""
        recipe = self.recipe
        return hook_stamps(recipe.options.seed, recipe.shard.worker, self.mode == "train", cut)

    # What they become.

    @lazy
    def paths(self) -> Sequence[KeyPath]:
        return [path for path in self.recipe.fields if self.mode != "predict" or path[0] == "x"]

    @lazy
    def skips(self) -> bool:
        """Whether the options let rows fail to be read."""
        lenient = (own for own in self.recipe.holders if own.options.on_error == "skip")
        return any(
            own.store.reading([at for at in self.paths if at in own.fields]) for own in lenient
        )

    @property
    def on_error(self) -> Literal["raise", "fill", "omit"]:
        """Without a weight, nothing would mark the prediction for filler as false."""
        marked = self.mode == "train" or (self.mode == "eval" and self.recipe.labels)
        return "fill" if self.skips and marked else "raise"

    @lazy
    def _augments(self) -> Augments:
        return Augments.of(self.recipe.options.augment if self.mode == "train" else None)

    @lazy
    def hooks(self) -> dict[str, Any]:
        """Those that run in the graph in this mode, by option. `augment` has a tuple of them."""
        unused = ("augment", "output_map") if self.mode == "predict" else ("augment",)
        options, augments = self.recipe.options, self._augments.hooks
        maps = {name: getattr(options, name) for name in options.in_use(HOOK) if name not in unused}
        return maps | {"augment": augments} if augments else maps

    @property
    def changes_rows(self) -> bool:
        """Whether a row may come out differently in each epoch."""
        return bool(self.hooks or self._augments.on_arrays)

    @lazy
    def outputs(self) -> Outputs:
        return Outputs(
            [self.recipe.padded_fields[path] for path in self.paths],
            self.recipe.store.schema.one_hot,
            self.training.class_weights if self.training else {},
            self.weigh
            or self.policy == "pad"
            or self.on_error == "fill"
            or need_weights(self.hooks),
        )

    @property
    def slots(self) -> tuple[Slot, ...]:
        return self.outputs.slots

    @property
    def stages(self) -> dict[str, Stage]:
        """What is done to each block between the store and the consumer, in order."""
        return self._augmenting | {"finish": self._finish}

    def _finish(self, block: Block) -> Block:
        cut, columns, positions, _ = block
        unpadded = {path: own.offsets for path, own in columns.items() if own.offsets is not None}
        finished = self.outputs.finish(columns, cut.size, cut.pad)
        for path in of_role(finished, "weight") if FILLER in columns else ():
            weight, filler = finished[path], columns[FILLER].values
            weight.values[filler if weight.offsets is None else filler.repeat(weight.lengths)] = 0
        return Block(cut, finished, positions, unpadded)

    # How large they are.

    @property
    def rows(self) -> int:
        """In a full batch, as far as that is known."""
        rows = self.batch_size or 1
        return rows if self.policy == "pad" or not self.schedule else min(rows, self.schedule.n)

    @property
    def static_batch_size(self) -> int | None:
        """The batch size, if every batch has it."""
        divides = self.schedule and self.schedule.all_full and not self.one_shot
        return self.batch_size if self.policy != "keep" or divides else None

    @lazy
    def row_bytes(self) -> int:
        """The size of a row before or after it is finished, whichever is larger."""
        return max(self.recipe.item_bytes(self.paths), sum(s.row_bytes for s in self.slots))

    @lazy
    def has_long_text(self) -> bool:
        texts = [
            self.recipe.sources[path].path
            for path in self.paths
            if self.recipe.fields[path].dtype == "object"
        ]
        return max(map(self.recipe.store.row_bytes, texts), default=0) > LONG_TEXT_BYTES

    @lazy
    def sizes(self) -> BlockSizes:
        size, padded = self.row_bytes, [slot for slot in self.slots if slot.padded]
        for slot in padded:  # One-hot labels make each step of a row far larger.
            if any(label.path == slot.path and label.n_classes for label in self.recipe.labels):
                steps = self.recipe.store.row_bytes(slot.path) // _ID_BYTES
                size = max(size, slot.row_bytes * max(steps, _FEWEST_STEPS))
        size *= _LONG_TEXT_OVERHEAD if self.has_long_text else 1
        return BlockSizes(self.rows * size * (_PADDING_OVERHEAD if padded else 1))

    @property
    def one_by_one(self) -> bool:
        """Whether every block is a single batch."""
        return self.one_shot or self.sizes.one_by_one
