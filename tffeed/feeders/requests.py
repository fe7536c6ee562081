"""Check a request for batches, and turn it into a `Feed`."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import count
from typing import Any, get_args

import numpy as np

from tffeed.encode.encoder import Rows
from tffeed.encode.outputs import ClassWeights, Outputs
from tffeed.errors import DataError
from tffeed.feeders.class_balance import class_of_each_item, class_weights
from tffeed.feeders.limits import check_fits, check_resumable
from tffeed.feeders.recipe import Recipe
from tffeed.lazy import lazy
from tffeed.options import LastBatch, Mode, choice, whole
from tffeed.order.epochs import EpochCounter
from tffeed.order.random import hook_stamps
from tffeed.order.sampling import EpochOrder, balanced, bucketed, plain
from tffeed.order.schedule import Cut, Schedule
from tffeed.run.blocks import Block
from tffeed.run.feed import ENDLESS, Feed, Pass
from tffeed.run.sizing import BlockSizes
from tffeed.run.tap import Tap
from tffeed.structure import Path

_PADDING_OVERHEAD = 8  # Padding, and the positions that place it, beside a row's own size.
_ID_BYTES = 8
_FEWEST_STEPS = 32  # A stream's first rows may be shorter than the rest.


class Feeds:
    """Makes one feeder's feeds, and keeps what they have to learn from its labels."""

    def __init__(self, recipe: Recipe, counter: EpochCounter) -> None:
        self.recipe, self.counter = recipe, counter
        options = recipe.options
        self._seed = options.seed if options.shuffle else None

    @lazy
    def class_weights(self) -> dict[Path, ClassWeights]:
        return class_weights(self.recipe)

    @lazy
    def training_order(self) -> EpochOrder | None:
        recipe, options = self.recipe, self.recipe.options
        labelled = recipe.labels or not recipe.data.inherited
        order = None
        if options.balance and labelled:
            classes = class_of_each_item(recipe, "balance", options.balance)
            if (classes < 0).all():
                raise DataError("balance has no class to draw from: every label is ignored.")
            order = balanced(classes, self._seed)
        if options.bucket:
            ragged = [path for path, field in recipe.fields.items() if field.ragged]
            if not ragged:
                raise ValueError("bucket needs rows that vary in length. Pass pad_value with them.")
            table: Any = recipe.data.table
            rows = recipe.view.first_rows()
            lengths = np.sum([table.lengths(path)[rows] for path in ragged], axis=0)
            stride = (recipe.batch_size or 1) * recipe.shard.workers
            order = bucketed(order or plain(len(lengths), self._seed), lengths, stride, self._seed)
        return order

    def check(self, changed: Collection[str] = ()) -> None:
        """Meet now the errors that the first training pass would."""
        recipe = self.recipe
        # A small validation part or a few rows to predict need not make a training batch.
        for_training = recipe.part is None and not recipe.data.inherited
        self.make("train" if for_training or recipe.shard.workers > 1 else "eval")
        if {"class_weight", "balance", "bucket"}.intersection(changed):
            self.class_weights, self.training_order  # noqa: B018

    def outputs(self, mode: Mode, always_weigh: bool = False) -> Outputs:
        fields = [f for f in self.recipe.fields.values() if mode != "predict" or f.path[0] == "x"]
        weights = self.class_weights if mode == "train" else {}
        return Outputs(fields, self.recipe.data.schema.one_hot, weights, always_weigh)

    def row_bytes(self, outputs: Outputs) -> int:
        """The size of a row before or after it is finished, whichever is larger."""
        finished = sum(slot.row_bytes for slot in outputs.slots)
        return max(self.recipe.item_bytes(outputs.fields), finished)

    def _padded_bytes(self, outputs: Outputs) -> int:
        """A generous size of a padded row, whose every step one-hot labels make far larger."""
        size = self.row_bytes(outputs)
        for slot in outputs.slots:
            if slot.padded and slot.path[0] == "y" and outputs.fields[slot.path].n_classes:
                steps = self.recipe.data.row_bytes(slot.path) // _ID_BYTES
                size = max(size, slot.row_bytes * max(steps, _FEWEST_STEPS))
        return size * _PADDING_OVERHEAD

    def make(
        self,
        mode: Mode,
        epochs: int | None = 1,
        start_step: int | None = None,
        last_batch: LastBatch | None = None,
        *,
        always_weigh: bool = False,
    ) -> Feed:
        recipe, training = self.recipe, mode == "train"
        policy = self._checked(mode, epochs, start_step, last_batch)
        outputs = self.outputs(mode, always_weigh or policy == "pad")
        schedule, paths = recipe.schedule(policy), list(outputs.fields)
        row_bytes = self.row_bytes(outputs)
        rows = recipe.batch_size or 1
        rows = rows if policy == "pad" else min(rows, recipe.n_items or rows)
        check_fits(rows, row_bytes, "Lower batch_size, or for many classes pass one_hot=False.")
        if any(slot.padded for slot in outputs.slots):
            row_bytes = self._padded_bytes(outputs)
        sizes = BlockSizes(rows * row_bytes)
        run = partial(
            recipe.run,
            paths,
            sizes=sizes,
            last_batch=policy,
            seed=self._seed if training else None,
            items=self.training_order if training else None,
        )
        start = divmod(start_step, schedule.steps) if start_step is not None and schedule else None

        def open_pass(convert: Callable[[Block], Any], look: bool = False) -> Pass[Any]:
            def make(cut: Cut, rows: Rows) -> Any:
                return convert(Block.finish(outputs, cut, rows))

            first, step = start or (self.counter.next if training else 0, 0)
            if training and not (start or look):
                steps = schedule.steps if schedule else None
                first, step = self.counter.claim(epochs, steps, recipe.data.is_one_shot)
            numbers = count(first) if epochs is None else range(first, first + epochs)
            yield from run(make, epochs=numbers, step=step, look=look)

        def length() -> int | None:
            left = self._left(policy)
            if epochs is None:
                return None if recipe.data.is_one_shot else ENDLESS
            return epochs * left.steps - (start[1] if start else 0) if left else None

        all_full = policy != "keep" or (
            schedule and schedule.all_full and not recipe.data.is_one_shot
        )
        return Feed(
            outputs.slots,
            rows if recipe.batch_size else 0,
            recipe.batch_size if all_full else None,
            length,
            recipe.data.is_one_shot,
            recipe.data.is_one_shot or sizes.one_by_one,
            recipe.shard.workers > 1,
            partial(hook_stamps, recipe.options.seed, recipe.shard.worker, training),
            open_pass,
            partial(open_pass, look=True),
            sizes.batch_bytes,
            self.counter if training and not start else None,
            training
            and (self._seed is not None or policy == "roll_over" or bool(recipe.options.balance)),
            recipe.options.seed,
            outputs.labels(policy == "pad"),
            outputs.pad_values(),
            policy == "pad",
        )

    def _left(self, policy: LastBatch) -> Schedule | None:
        """The schedule of the rows that a pass has yet to give, if their number is known."""
        recipe, source = self.recipe, self.recipe.data.source
        if recipe.batch_size is None and (steps := recipe.data.n_batches):
            return Schedule(steps, 1, policy, recipe.shard)
        if not (isinstance(source, Tap) and source.cursor and recipe.n_items and recipe.batch_size):
            return recipe.schedule(policy)
        left = recipe.n_items - source.cursor.handed_over
        enough = left >= (recipe.batch_size if policy == "discard" else 1)
        return Schedule(left, recipe.batch_size, policy, recipe.shard) if enough else None

    def _checked(
        self, mode: Mode, epochs: int | None, start_step: int | None, last_batch: LastBatch | None
    ) -> LastBatch:
        recipe = self.recipe
        choice("mode", mode, get_args(Mode))
        if last_batch is None:
            last_batch = recipe.options.last_batch if mode == "train" else "keep"
        choice("last_batch", last_batch, get_args(LastBatch))
        if epochs is not None and whole("epochs", epochs, 1) > 1 and recipe.data.is_one_shot:
            raise ValueError(
                f"An iterator gives its rows only once, not {epochs} times. Pass a function that "
                "returns a new iterator for each epoch, or use feeder.cache()."
            )
        for name, used in (
            ("start_step", start_step is not None),
            ("roll_over", last_batch == "roll_over"),
        ):
            if used and mode != "train":
                raise ValueError(f'{name} is for "train". {mode!r} gives every row once, in order.')
            if used:
                check_resumable(recipe, name)
        if start_step is not None:
            whole("start_step", start_step, 0)
        recipe.options.check_last_batch(last_batch)
        if recipe.batch_size is None and last_batch != "keep":
            raise ValueError(
                f"last_batch={last_batch!r} needs a batch_size; pass chunked=True with it."
            )
        return last_batch
