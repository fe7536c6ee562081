"""The public classes. Each method hands its job to a floor below."""

import inspect
import os
import textwrap
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, NoReturn, ParamSpec, Self

from tffeed.core.arguments import RandomState, whole
from tffeed.core.keys import Array, rebuild
from tffeed.core.options import LastBatch, Mode, Options, StreamOptions, by_name
from tffeed.derive import caching, construct, learning, mixes, parts, subsets
from tffeed.derive.windows import cutting, latest
from tffeed.encode.codecs import Classes, Label, labels_of
from tffeed.encode.outputs import Slot
from tffeed.look import learnt
from tffeed.look.index import index, label_index
from tffeed.look.profile import Profile, profile
from tffeed.look.samples import plot_samples
from tffeed.look.specs import final_slots
from tffeed.look.stats import Stats, compute_stats
from tffeed.look.summary import summary
from tffeed.order.epochs import EpochCounter
from tffeed.out.arrays import all_rows, numpy_batches
from tffeed.out.batch import Batch
from tffeed.out.decode import decode
from tffeed.run.recipe import Recipe
from tffeed.run.training import Requests
from tffeed.stores.pickling import Portable
from tffeed.stores.registry import Family, family_of

if TYPE_CHECKING:
    import tensorflow as tf
    from matplotlib.figure import Figure

P = ParamSpec("P")

_DATASETS_KEPT = 16
_NOT_DATA = (
    "A feeder is not data itself, since training and prediction need different batches. "
    'Use feeder.dataset(mode) or feeder.batches(mode), with "train", "eval" or "predict".'
)


class Feeder:
    """The common type of `DataFeeder`, `StreamingDataFeeder` and `DaskDataFeeder`."""

    __module__ = "tffeed"

    _family: ClassVar[Family]

    def __init__(self) -> None:
        raise TypeError(
            "Feeder is only the common type. Use make_feeder, or one of its subclasses."
        )

    def _start(self, recipe: Recipe, changed: Collection[str] = ()) -> None:
        self._recipe, self._requests = recipe, Requests(recipe, EpochCounter())
        self._requests.check(changed)
        # A dataset works while its object lives, and `interleave` or `tf.function` may drop that.
        self._recent: deque[Any] = deque(maxlen=_DATASETS_KEPT)

    @classmethod
    def _from(cls, recipe: Recipe, changed: Collection[str] = ()) -> Self:
        feeder = cls.__new__(cls)
        feeder._start(recipe, changed)
        return feeder

    def __getstate__(self) -> tuple[Portable[Recipe], EpochCounter]:
        return Portable(self._recipe), self._requests.counter

    def __setstate__(self, state: tuple[Portable[Recipe], EpochCounter]) -> None:
        recipe, counter = state
        self._start(recipe.value)
        self._requests = Requests(self._recipe, counter)

    # Batches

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
        from tffeed.out.tf.dataset import make_dataset
        from tffeed.out.tf.graphs import unconverted

        @unconverted  # Inside a tf.function, AutoGraph would rewrite all of tffeed.
        def build() -> "tf.data.Dataset":
            dataset = make_dataset(
                self._requests.request(
                    mode, epochs=epochs, start_step=start_step, last_batch=last_batch
                )
            )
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
        return numpy_batches(
            self._requests.request(
                mode, epochs=epochs, start_step=start_step, last_batch=last_batch
            )
        )

    def to_numpy(self) -> Batch:
        """Every row in one `Batch`, as "eval" gives them."""
        return all_rows(self._requests.request("eval"))

    def input_fn(
        self, *, epochs: int | None = None, weight_column: str | Mapping[str, str] | None = None
    ) -> Callable[..., "tf.data.Dataset"]:
        """A function for `Estimator.train`, `evaluate` and `predict`, which set its mode.

        Args:
            epochs: For training; None goes on until the Estimator stops. The others get one pass.
            weight_column: The feature that is to hold the weights, or one for each key of y.
        """
        from tffeed.out.tf.estimator import make_input_fn

        return make_input_fn(self._requests, epochs, weight_column)

    def callback(
        self, backup_dir: str | os.PathLike[str] | None = None, save_freq: int | str = "epoch"
    ) -> Any:
        """A Keras callback that makes a fit begin on the data where Keras's epoch count says.

        Args:
            backup_dir: Also back up the fit in this folder. A fit that was killed then goes on at
                the batch after its last backup, and ends with the same weights.
            save_freq: "epoch", or the number of batches from one backup to the next.
        """
        from tffeed.out.tf.keras.resume import make_callback

        return make_callback(self._requests, backup_dir, save_freq)

    @property
    def epoch(self) -> int:
        """The number of the next training epoch. Assign to it to move."""
        return self._requests.counter.next

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._requests.counter.set(whole("epoch", epoch, 0))

    @property
    def errors(self) -> dict[int, str]:
        """The rows that `on_error="skip"` has passed over so far: each index with its message."""
        return self._recipe.errors

    @property
    def batch_size(self) -> int | None:
        """The rows in a full batch; None for a stream of ready-made batches."""
        return self._recipe.batch_size

    @property
    def n_samples(self) -> int | None:
        """The rows that "eval" gives; None for a stream that has not said."""
        return self._recipe.n_samples

    @property
    def index(self) -> Array:
        """Each row's position in the data first given, in "eval" order. No row is read."""
        return index(self._recipe)

    @property
    def label_index(self) -> Array:
        """The same for each row's label. Windows with several horizons have a column for each."""
        return label_index(self._recipe)

    def __len__(self) -> int:
        """The batches in a training epoch."""
        if steps := self._recipe.steps:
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

    # Other feeders

    def with_options(self, **options: Any) -> Self:
        """The same data under other options."""
        return self._from(construct.with_options(self._recipe, options), options)

    def with_data(self, x: Any, y: Any = None, sample_weight: Any = None) -> "Feeder":
        """Other data, of any kind, under this feeder's encoding and options.

        Columns are matched by name, and the target may be absent. Nothing is learnt anew: a
        missing column or an unseen class is an error.
        """
        family = family_of(x, y, sample_weight)
        recipe = construct.with_data(self._recipe, family, x, y, sample_weight)
        return _FEEDERS[family]._from(recipe)

    def learn(self) -> Self:
        """A feeder whose `prepare` has learnt from this one's rows, those of all workers."""
        return self._from(learning.learn(self._recipe))

    def shard(self, index: int, count: int) -> Self:
        """The feeder for one of `count` workers. `batch_size` is per worker.

        Shards are disjoint, together hold every row, and have the same number of steps.
        """
        return self._from(self._recipe.sharded(index, count))

    def subset(self, rows: Any) -> Self:
        """Some of this feeder's rows, by position or by a boolean mask."""
        return self._from(subsets.subset(self._recipe, rows))

    def split(
        self,
        *fractions: float,
        stratify: Any = False,
        groups: Any = None,
        ordered: bool = False,
        random_state: RandomState = None,
        relearn: bool | None = None,
    ) -> tuple[Self, ...]:
        """Disjoint parts, each in the given row order. A stream is split by a hash of its rows.

        Args:
            fractions: The size of each part. They add up to 1.
            stratify: True, a key of y, or an array: each part gets its share of every class.
            groups: An array or a column, fed or not. A group stays in one part.
            ordered: Cut in time instead of at random; with groups, cut each group. Windows with a
                `time` are all cut at one moment.
            random_state: By default, the feeder's.
            relearn: Once `prepare` has learnt: True learns afresh from the first part, for all
                parts, and False keeps what it learnt. Before that, the first part is learnt from.
        """
        recipe = learning.before_cutting(self._recipe, relearn)
        splitter = parts.splitter(recipe, stratify, groups, ordered, random_state)
        return tuple(map(self._from, learning.from_first(splitter.split(fractions))))

    def kfold(
        self,
        k: int,
        *,
        stratify: Any = False,
        groups: Any = None,
        ordered: bool = False,
        random_state: RandomState = None,
        relearn: bool | None = None,
    ) -> Iterator[tuple[Self, Self]]:
        """`k` pairs (train, val), with the keywords of `split`. Ordered folds train on the past."""
        recipe = learning.before_cutting(self._recipe, relearn)
        folds = parts.splitter(recipe, stratify, groups, ordered, random_state).folds(k)
        pairs = map(learning.from_first, folds)
        return ((self._from(train), self._from(val)) for train, val in pairs)

    def windows(
        self,
        length: int,
        *,
        horizon: int | Sequence[int] = 1,
        stride: int = 1,
        groups: Any = None,
        time: Any = None,
        freq: Any = None,
        future: Any = None,
    ) -> Self:
        """Sliding windows: `x[i : i + length]` with `y[i + length + horizon - 1]`.

        Args:
            horizon: How far ahead the label lies. A sequence of horizons adds an axis to y.
            stride: The rows from one window's start to the next.
            groups: An array or a column. Windows run over each group's rows, never across groups.
            time: An array or a column. Each group is taken in time order, and no window or
                horizon crosses a gap.
            freq: The step between times, as a pandas offset. By default it is found from them.
            future: Fed columns that are known ahead. x becomes {"past": ..., "future": ...}.
        """
        asked = cutting.windowing(length, horizon, stride, groups, time, future)
        return self._from(cutting.cut(self._recipe, asked, freq))

    def latest(self, future: Any = None) -> "DataFeeder":
        """For a forecast: one unlabelled window for each group, ending at the group's last row.

        Args:
            future: A frame of the group, time and future columns for the coming steps.
        """
        return DataFeeder._from(latest.latest(self._recipe, future))

    def cache(
        self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> "DataFeeder":
        """Write the encoded rows to memory-mapped files in one pass, and feed from those.

        The result has a length, an exact shuffle and resume; hooks still run on each read.
        Without a path, the files go under TMPDIR and are removed with their last user.
        """
        return DataFeeder._from(caching.cached(self._recipe, path, overwrite))

    # What the data is like

    @property
    def n_classes(self) -> Any:
        """The number of classes, in the structure of y; None for a label that has none."""
        return rebuild({label.path: label.n_classes for label in self._labels()}, "y")

    @property
    def classes(self) -> Any:
        """The class values in id order, in the structure of y; None for a label that has none."""
        lists = {
            f.path: f.class_array.tolist() if isinstance(f, Classes) else None
            for f in self._labels()
        }
        return rebuild(lists, "y")

    @property
    def encoding(self) -> dict[str, Any]:
        """How data becomes batches, as a JSON-safe dict for the `encoding` option."""
        self._recipe.require_learnt()
        schema = self._recipe.store.schema
        return replace(schema, fields=schema.of_role("x", "y")).to_json()

    @property
    def vocabulary_size(self) -> int:
        """The number of ids that `prepare` gives, over all columns."""
        return learnt.vocabulary_size(self._recipe)

    @property
    def vocabularies(self) -> dict[Any, list[Any]]:
        """By column, the values that have an id of their own, the most frequent first."""
        return learnt.vocabularies(self._recipe)

    @property
    def feature_names(self) -> dict[Any, list[str]]:
        """By key of x, the names of the columns that `prepare` gives."""
        return learnt.feature_names(self._recipe)

    @property
    def input_shape(self) -> Any:
        """The shape of x after the hooks, with None for the batch axis."""
        return rebuild({slot.path: (None, *slot.shape) for slot in self._slots()}, "x")

    @property
    def output_shape(self) -> Any:
        """The shape of y after the hooks, with None for the batch axis."""
        return rebuild({slot.path: (None, *slot.shape) for slot in self._slots()}, "y")

    @property
    def input_dtype(self) -> Any:
        """The NumPy dtype of x after the hooks; `object` for text."""
        return rebuild({slot.path: slot.dtype for slot in self._slots()}, "x")

    @property
    def output_dtype(self) -> Any:
        """The NumPy dtype of y after the hooks; `object` for text."""
        return rebuild({slot.path: slot.dtype for slot in self._slots()}, "y")

    def keras_inputs(self) -> Any:
        """A `keras.Input` for each leaf of x, in its structure, to build a functional model on."""
        from tffeed.out.tf.keras.inputs import inputs

        return inputs(self._slots())

    def decode(self, predictions: Any, threshold: float = 0.5) -> Any:
        """Class values from a model's scores, per key, by the last axis's argmax.

        With two classes, a single column is the probability of `classes[1]`, which wins above
        `threshold`. A label that `prepare` scaled is scaled back. Others are returned unchanged.
        """
        return decode(self._labels(), predictions, threshold)

    def export(self, model: Any, path: str | os.PathLike[str]) -> None:
        """Write a SavedModel that takes raw columns, and needs neither tffeed nor Python.

        Its `serving_default` applies `fill`, `prepare`, `input_map` and the model, and returns
        `scores` and the decoded `labels`.
        """
        from tffeed.out.tf.export.saved_model import export

        export(self._requests.request("predict"), model, path)

    def stats(self) -> Stats:
        """Counts, means, variances, ranges and class counts before the hooks, from one pass."""
        return compute_stats(self._recipe)

    def plot_samples(
        self, n: int = 16, *, mode: Mode = "eval", predictions: Any = None
    ) -> "Figure":
        """A matplotlib figure of the first `n` rows as the model will see them.

        Args:
            mode: "train" shows the next epoch's first rows, augmented.
            predictions: The model's output for `dataset("predict")`. Titles then give the
                predicted class too, and mark the misses.
        """
        n = whole("n", n, 1, 256)
        return plot_samples(self._requests.request(mode, look=True), n, predictions)

    def profile(self, model: Any = None, *, mode: Mode = "train", seconds: float = 5) -> Profile:
        """Where the time goes, and what to change. It moves neither `epoch` nor the model.

        Args:
            model: A compiled Keras model, to learn how much of a step it waits for data.
            seconds: How long to measure, beside the time that it takes to start.
        """
        return profile(self._requests.request(mode, epochs=None), model, seconds)

    def __repr__(self) -> str:
        return repr(summary(type(self).__name__, self._recipe))

    def _repr_html_(self) -> str:
        return summary(type(self).__name__, self._recipe)._repr_html_()

    def _labels(self) -> list[Label]:
        return labels_of(self._recipe.schema.fields)

    def _slots(self) -> list[Slot]:
        return final_slots(self._requests.request("eval"))


def _takes(declared: Callable[P, Options]) -> Callable[[Any], Callable[Concatenate[Any, P], None]]:
    """Gives an `__init__` the signature and the docs of its options, for editors and `help()`."""

    def declare(init: Any) -> Any:
        signature = inspect.signature(declared)
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        init.__signature__ = signature.replace(parameters=[own, *signature.parameters.values()])
        docs = [inspect.cleandoc(own.__doc__ or "") for own in (Options, declared)]
        init.__doc__ = "Args:\n" + textwrap.indent("\n".join(dict.fromkeys(docs)), "    ")
        return init

    return declare


class DataFeeder(Feeder):
    """Feeds arrays, memmaps, lists, tensors, frames, sparse matrices, and HDF5 and Zarr arrays."""

    __module__ = "tffeed"
    _family = "arrays"

    @_takes(Options)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._start(construct.create(self._family, by_name(arguments, options)))

    @property
    def path(self) -> Path | None:
        """The folder of the cache that this feeder reads, if it reads one."""
        return self._recipe.store.folder


class StreamingDataFeeder(Feeder):
    """Feeds an iterator (one pass), or a function or iterable that gives one for each pass."""

    __module__ = "tffeed"
    _family = "stream"

    @_takes(StreamOptions)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._start(construct.create(self._family, by_name(arguments, options)))


class DaskDataFeeder(Feeder):
    """Feeds dask arrays, frames and series. Arrays in memory beside them are cut to match."""

    __module__ = "tffeed"
    _family = "dask"

    @_takes(Options)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._start(construct.create(self._family, by_name(arguments, options)))


class Mix(Feeder):
    """What `mix` returns."""


_FEEDERS: Mapping[Family, type[Feeder]] = {
    feeder._family: feeder for feeder in (DataFeeder, StreamingDataFeeder, DaskDataFeeder)
}


def make_feeder(x: Any, y: Any = None, *arguments: Any, **options: Any) -> Feeder:
    """The feeder that reads this kind of data. It takes the arguments of `DataFeeder`."""
    feeder: Callable[..., Feeder] = _FEEDERS[family_of(x, y, options.get("sample_weight"))]
    return feeder(x, y, *arguments, **options)


def mix(
    feeders: Sequence[Feeder], weights: Sequence[float] | None = None, **options: Any
) -> Feeder:
    """One feeder over several that have a length, one structure and the same classes.

    Args:
        feeders: Each keeps its `read` and its encoding. "eval" runs through them in turn.
        weights: Each feeder's share of every training batch. Without them, an epoch holds every
            row once.
        options: Batching, order, class weights and hooks, as for `DataFeeder`.
    """
    if not isinstance(feeders, Sequence) or not all(isinstance(own, Feeder) for own in feeders):
        raise TypeError("mix takes a list of feeders, as in mix([first, second], [0.8, 0.2]).")
    return Mix._from(mixes.mixed([feeder._recipe for feeder in feeders], weights, options))


def load(path: str | os.PathLike[str], **options: Any) -> DataFeeder:
    """Open a cache that `feeder.cache(path)` wrote, with its encoding. Hooks are not stored."""
    return DataFeeder._from(caching.loaded(path, options))
