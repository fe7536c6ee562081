"""`Feeder`, its three kinds, and the feeders that derive from one."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path as FilePath
from typing import Any, ClassVar, Concatenate, ParamSpec, Self

from tffeed.feeders import construct, parts
from tffeed.feeders.data import Kind, kind_of_data
from tffeed.feeders.growth import refusing_growth
from tffeed.feeders.limits import check_table
from tffeed.feeders.looking import Looking
from tffeed.feeders.recipe import Recipe
from tffeed.feeders.requests import Feeds
from tffeed.options import Mode, Options, RandomState, StreamOptions, by_name, describe_options
from tffeed.order.views import View
from tffeed.run.feed import Feed

P = ParamSpec("P")


class Feeder(Looking):
    """The common type of `DataFeeder`, `StreamingDataFeeder` and `DaskDataFeeder`."""

    __module__ = "tffeed"

    _kind: ClassVar[Kind]

    def __init__(self) -> None:
        raise TypeError(
            "Feeder is only the common type. Use make_feeder, or one of its subclasses."
        )

    def with_options(self, **options: Any) -> Self:
        """The same data under other options."""
        return self._from(construct.with_options(self._recipe, self._kind, options), options)

    def with_data(self, x: Any, y: Any = None, sample_weight: Any = None) -> "Feeder":
        """Other data, of any kind, under this feeder's encoding and options.

        Columns are matched by name, and the target may be absent. Nothing is learnt anew: a
        missing column or an unseen class is an error.
        """
        kind = kind_of_data(x, y, sample_weight)
        return _KINDS[kind]._from(construct.with_data(self._recipe, kind, x, y, sample_weight))

    def shard(self, index: int, count: int) -> Self:
        """The feeder for one of `count` workers. `batch_size` is per worker.

        Shards are disjoint, together hold every row, and have the same number of steps.
        """
        return self._from(self._sharded(index, count))

    def subset(self, rows: Any) -> Self:
        """Some of this feeder's rows, by position or by a boolean mask."""
        check_table(self._recipe, "subset")
        return self._part(parts.subset(self._recipe, rows))

    def split(
        self,
        *fractions: float,
        stratify: Any = False,
        groups: Any = None,
        ordered: bool = False,
        random_state: RandomState = None,
    ) -> tuple[Self, ...]:
        """Disjoint parts, each in the given row order.

        Args:
            fractions: The size of each part. They add up to 1.
            stratify: True, a key of y, or an array: each part gets its share of every class.
            groups: An array or a column, fed or not. A group stays in one part.
            ordered: Cut in time instead of at random; with groups, cut each group.
            random_state: By default, the feeder's.
        """
        check_table(self._recipe, "split")
        splitter = parts.Splitter(self._recipe, stratify, groups, ordered, random_state)
        return tuple(map(self._part, splitter.split(fractions)))

    def kfold(
        self,
        k: int,
        *,
        stratify: Any = False,
        groups: Any = None,
        ordered: bool = False,
        random_state: RandomState = None,
    ) -> Iterator[tuple[Self, Self]]:
        """`k` pairs (train, val), with the keywords of `split`. Ordered folds train on the past."""
        check_table(self._recipe, "kfold")
        folds = parts.Splitter(self._recipe, stratify, groups, ordered, random_state).folds(k)
        return ((self._part(train), self._part(val)) for train, val in folds)

    def windows(
        self, length: int, *, horizon: int | Sequence[int] = 1, stride: int = 1, groups: Any = None
    ) -> Self:
        """Sliding windows: `x[i : i + length]` with `y[i + length + horizon - 1]`.

        Args:
            horizon: How far ahead the label lies. A sequence of horizons adds an axis to y.
            stride: The rows from one window's start to the next.
            groups: An array or a column. Windows run over each group's rows, never across groups.
        """
        return self._from(construct.with_windows(self._recipe, (length, horizon, stride, groups)))

    def cache(
        self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> "DataFeeder":
        """Write the encoded rows to memory-mapped files in one pass, and feed from those.

        The result has a length, an exact shuffle and resume; hooks still run on each read.
        Without a path, the files go under TMPDIR and are removed with their last user.
        """
        with self._recipe.data.all_or_nothing():
            return DataFeeder._from(construct.cached(self._recipe, path, overwrite))

    def _part(self, view: View) -> Self:
        return self._from(replace(self._recipe, part=view))

    @classmethod
    def _from(cls, recipe: Recipe, changed: Collection[str] = ()) -> Self:
        feeder = cls.__new__(cls)
        feeder._start(recipe, changed)
        return feeder

    def _start(self, recipe: Recipe, changed: Collection[str] = ()) -> None:
        self._adopt(recipe)
        data = recipe.data
        if not (data.is_stream or data.is_chunked):  # What is in memory is checked at once.
            self._feeds.check(changed)
        elif self._kind == "arrays":
            data.encoder  # noqa: B018
        data.check_unchanged()


def _takes(declared: Callable[P, Options]) -> Callable[[Any], Callable[Concatenate[Any, P], None]]:
    """Gives an `__init__` the signature and the docs of its options, for editors and `help()`."""

    def declare(init: Any) -> Any:
        signature = inspect.signature(declared)
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        init.__signature__ = signature.replace(parameters=[own, *signature.parameters.values()])
        init.__doc__ = describe_options(declared)
        return init

    return declare


class DataFeeder(Feeder):
    """Feeds arrays, memmaps, lists, tensors, frames, sparse matrices, and HDF5 and Zarr arrays."""

    __module__ = "tffeed"
    _kind = "arrays"

    @_takes(Options)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._start(construct.create(self._kind, by_name(arguments, options)))

    @property
    def path(self) -> FilePath | None:
        """The folder of the cache that this feeder reads, if it reads one."""
        return self._recipe.data.folder


class StreamingDataFeeder(Feeder):
    """Feeds an iterator (one pass), or a function or iterable that gives one for each pass."""

    __module__ = "tffeed"
    _kind = "stream"

    @_takes(StreamOptions)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._start(construct.create(self._kind, by_name(arguments, options)))

    def _feed(self, feeds: Feeds, mode: Mode, *request: Any, **how: Any) -> tuple[Feed, Any]:
        feed, hooks = super()._feed(feeds, mode, *request, **how)
        may_grow = mode != "predict" and not feed.one_shot and feed.length() is None
        return (refusing_growth(feed, mode == "train") if may_grow else feed), hooks


class DaskDataFeeder(Feeder):
    """Feeds dask arrays, frames and series. Arrays in memory beside them are cut to match."""

    __module__ = "tffeed"
    _kind = "dask"

    @_takes(Options)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._start(construct.create(self._kind, by_name(arguments, options)))


_KINDS: Mapping[Kind, type[Feeder]] = {
    feeder._kind: feeder for feeder in (DataFeeder, StreamingDataFeeder, DaskDataFeeder)
}


def make_feeder(x: Any, y: Any = None, *arguments: Any, **options: Any) -> Feeder:
    """The feeder that reads this kind of data. It takes the arguments of `DataFeeder`."""
    feeder: Callable[..., Feeder] = _KINDS[kind_of_data(x, y, options.get("sample_weight"))]
    return feeder(x, y, *arguments, **options)


def load(path: str | os.PathLike[str], **options: Any) -> DataFeeder:
    """Open a cache that `feeder.cache(path)` wrote, with its encoding. Hooks are not stored."""
    return DataFeeder._from(construct.loaded(path, options))
