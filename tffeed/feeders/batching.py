"""The part of a feeder that gives batches."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from tffeed.feeders.arrays import all_rows, numpy_batches
from tffeed.feeders.limits import check_options
from tffeed.feeders.recipe import Recipe
from tffeed.feeders.requests import Feeds
from tffeed.options import LastBatch, Mode, whole
from tffeed.order.epochs import EpochCounter
from tffeed.order.schedule import Shard
from tffeed.run.blocks import Batch
from tffeed.run.feed import Feed

if TYPE_CHECKING:
    import tensorflow as tf

    from tffeed.tf.hooks import Hooks

_DATASETS_KEPT = 16
_NOT_DATA = (
    "A feeder is not data itself, since training and prediction need different batches. "
    'Use feeder.dataset(mode) or feeder.batches(mode), with "train", "eval" or "predict".'
)


class Batching:
    def _adopt(self, recipe: Recipe) -> None:
        check_options(recipe)
        self._recipe, self._counter = recipe, EpochCounter()
        self._feeds = Feeds(recipe, self._counter)
        # A dataset works while its object lives, and `interleave` or `tf.function` may drop that.
        self._recent: deque[Any] = deque(maxlen=_DATASETS_KEPT)

    def dataset(
        self,
        mode: Mode,
        *,
        epochs: int | None = 1,
        start_step: int | None = None,
        last_batch: LastBatch | None = None,
    ) -> "tf.data.Dataset":
        """A `tf.data.Dataset` of `x`, `(x, y)` or `(x, y, weight)`.

        Args:
            mode: "train" is shuffled, weighted and augmented. "eval" and "predict" give every row
                once, in the given order; "predict" gives x alone.
            epochs: The epochs in one pass. None never ends.
            start_step: Begin at this batch of the training run, whatever `epoch` says, and count
                the epoch that it lies in as the first.
            last_batch: Overrides the feeder's in "train", and "keep" in the other modes.
        """
        from tffeed.tf.dataset import make_dataset
        from tffeed.tf.lift import unconverted

        @unconverted  # Inside a tf.function, AutoGraph would rewrite all of tffeed.
        def build() -> "tf.data.Dataset":
            dataset = make_dataset(*self._feed(self._feeds, mode, epochs, start_step, last_batch))
            self._recent.append(dataset)
            return dataset

        return build()

    def batches(
        self,
        mode: Mode,
        *,
        epochs: int | None = 1,
        start_step: int | None = None,
        last_batch: LastBatch | None = None,
    ) -> Generator[Batch, None, None]:
        """The batches of `dataset` as NumPy arrays. Without hooks, TensorFlow is not imported."""
        return numpy_batches(*self._feed(self._feeds, mode, epochs, start_step, last_batch))

    def to_numpy(self) -> Batch:
        """Every row in one `Batch`, as "eval" gives them."""
        with self._recipe.data.all_or_nothing():
            return all_rows(self._feeds, *self._feed(self._feeds, "eval"))

    def input_fn(
        self, *, epochs: int | None = None, weight_column: str | Mapping[str, str] | None = None
    ) -> Callable[..., "tf.data.Dataset"]:
        """A function for `Estimator.train`, `evaluate` and `predict`, which set its mode.

        Args:
            epochs: For training; None goes on until the Estimator stops. The others get one pass.
            weight_column: The feature that is to hold the weights, or one for each key of y.
        """
        from tffeed.tf.dataset import make_dataset
        from tffeed.tf.estimator import MODES, features_and_labels

        def build(feeds: Feeds, mode: Mode, last_batch: LastBatch | None = None) -> Any:
            passes = epochs if mode == "train" else 1
            feed, hooks = self._feed(
                feeds, mode, passes, None, last_batch, weigh=weight_column is not None
            )
            return make_dataset(feed, hooks, arrange)

        def arrange(x: Any, y: Any, weight: Any) -> Any:
            if weight_column is None and weight is not None:  # A hook may be what adds them.
                raise ValueError(
                    "These batches carry weights, which an Estimator takes as a feature. Pass "
                    'input_fn(weight_column="weight"), and the same name to the Estimator.'
                )
            return features_and_labels(weight_column, x, y, weight)

        def input_fn(mode: str, input_context: Any = None) -> Any:
            feeds = self._feeds
            if input_context and input_context.num_input_pipelines > 1:
                recipe = self._sharded(
                    input_context.input_pipeline_id, input_context.num_input_pipelines
                )
                feeds = Feeds(recipe, self._counter)
            return build(feeds, MODES.get(mode, mode))  # type: ignore[arg-type]

        # Fail now, and let NumPy hooks show their shapes while eager execution is still on.
        for mode in ("train", "eval"):
            build(self._feeds, mode, "pad" if self._recipe.options.last_batch == "pad" else "keep")
        return input_fn

    def callback(self) -> Any:
        """A Keras callback that makes a fit begin on the data where Keras's epoch count says.

        With it, `initial_epoch` and `BackupAndRestore` resume on the right data.
        """
        from tffeed.tf.keras import FollowEpochs

        return FollowEpochs(self._counter)

    @property
    def epoch(self) -> int:
        """The number of the next training epoch. Assign to it to move."""
        return self._counter.next

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._counter.set(whole("epoch", epoch, 0))

    @property
    def batch_size(self) -> int | None:
        """The rows in a full batch; None for a stream of ready-made batches."""
        return self._recipe.batch_size

    @property
    def n_samples(self) -> int | None:
        """The rows that "eval" gives; None for a stream that has not said."""
        recipe = self._recipe
        if recipe.shard.workers == 1 or not recipe.n_items:
            return recipe.n_items
        schedule = recipe.schedule("pad" if recipe.batch_size == 1 else "keep")
        return schedule.rows_before(schedule.steps) if schedule else None

    def __len__(self) -> int:
        """The batches in a training epoch."""
        if schedule := self._recipe.schedule(self._recipe.options.last_batch):
            return schedule.steps
        if self.batch_size is None and (steps := self._recipe.data.n_batches):
            return steps
        raise TypeError(
            "This stream has no length. Give it n_samples and a batch_size, or cache() it."
        )

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> NoReturn:
        raise TypeError(_NOT_DATA)

    # Keras asks for these two when a feeder is handed to fit.
    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(_NOT_DATA)

    @property
    def shape(self) -> NoReturn:
        raise AttributeError(_NOT_DATA)

    def _sharded(self, index: int, count: int) -> Recipe:
        index = whole("index", index, 0, whole("count", count, 1) - 1)
        worker, workers = self._recipe.shard
        recipe = replace(self._recipe, shard=Shard(worker * count + index, workers * count))
        check_options(recipe)
        return recipe

    def _hooks(self, mode: Mode) -> "Hooks | None":
        options, training = self._recipe.options, mode == "train"
        used = (
            options.input_map,
            mode != "predict" and options.output_map,
            training and options.augment,
        )
        if all(hook is None or hook is False for hook in used):
            return None
        from tffeed.tf.hooks import Hooks

        return Hooks(options, training)

    def _feed(
        self, feeds: Feeds, mode: Mode, *request: Any, weigh: bool = False
    ) -> tuple[Feed, "Hooks | None"]:
        hooks = self._hooks(mode)
        always_weigh = weigh or bool(hooks and hooks.need_weights)
        return feeds.make(mode, *request, always_weigh=always_weigh), hooks
