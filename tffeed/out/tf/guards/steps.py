"""A dataset that refuses the steps and consumers that would go wrong on it in silence."""

import inspect
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

import tensorflow as tf

from tffeed.core.arguments import require_shared
from tffeed.out.tf.bridge import Dataset
from tffeed.out.tf.guards import callers
from tffeed.out.tf.guards.losses import check_against_losses
from tffeed.out.tf.keras.versions import distribution_over_processes
from tffeed.run.request import Request


def _keeping_guard(cls: Any) -> Any:
    """Makes each of tf.data's steps give a guarded dataset again."""

    def guarded(step: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(step)
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            result = step(self, *arguments, **keywords)
            plain = isinstance(result, tf.data.Dataset) and not isinstance(result, cls)
            return cls(result, self._request) if plain else result

        return method

    for name, step in vars(tf.data.Dataset).items():
        if inspect.isfunction(step) and not name.startswith("_"):
            setattr(cls, name, guarded(getattr(cls, name)))
    return cls


@_keeping_guard
class Guarded(tf.data.Dataset):  # type: ignore[misc]
    """A feeder's dataset, or one that is built on it."""

    def __init__(self, dataset: Dataset, request: Request) -> None:
        self._dataset, self._request = dataset, request
        self._judged: Any = None
        super().__init__(tf.data.experimental.to_variant(dataset))

    def _inputs(self) -> list[Dataset]:
        return [self._dataset]

    @property
    def element_spec(self) -> Any:
        self._check_caller()
        return self._dataset.element_spec

    def __iter__(self) -> Any:
        self._check_caller()
        return super().__iter__()

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        self._check_places_hold("take() and skip()")
        return super().skip(count, name)

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        return _Numbered(super().enumerate(start, name), self._request)

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        if tf.get_static_value(num_shards) != 1:
            check_seed_is_shared(self._request)
        # One shard a process is sound, and is how Keras shares data among processes.
        counter, own = self._request.counter, tf.get_static_value(index)
        if counter and self._request.reorders and own is not None:
            if counter.shard not in (None, own):
                raise ValueError(
                    "A training dataset has a new order each time it is read, so two of its "
                    "shards would share rows. Use feeder.shard() or feeder.split()."
                )
            counter.shard = int(own)
        return super().shard(num_shards, index, name)

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        if self._request.counter:
            self._request.counter.repeated = True
        return super().repeat(count, name)

    def _check_places_hold(self, steps: str) -> None:
        if self._request.one_shot:
            raise ValueError(
                "Each reader of an iterator goes on where the last one stopped, so a split by "
                f"{steps} would lose rows. Use itertools.islice on the iterator, or feeder.cache()."
            )
        if self._request.counter and self._request.reorders:
            raise ValueError(
                f"A training dataset has a new order each time it is read, so a split by {steps} "
                "would share rows. Use feeder.split(), or to resume, dataset(..., start_step=)."
            )

    def _check_caller(self) -> None:
        request = self._request
        # Hooks get new seeds in each epoch, even if the order stays.
        varies = request.one_shot or (
            request.counter and (request.reorders or request.changes_rows)
        )
        if varies and sum(_reads(each, request) for each in callers.zipped()) > 1:
            raise ValueError(
                "zip() would read this dataset twice and get other rows each time, so it would "
                "pair the wrong ones. Make both parts in one map(). To pair rows at random, zip "
                "the datasets of two calls of feeder.dataset()."
            )
        if loop := callers.keras_loop(self):
            method, model = loop
            _check_processes(self._dataset.element_spec, request)
            # Keras comes here in each epoch, but a loss need be traced only once.
            judged = weakref.ref(model), getattr(model, "loss", None)
            if method != "predict" and judged != self._judged:
                check_against_losses(self._dataset.element_spec, model)
                self._judged = judged


class _Numbered(Guarded):
    def filter(self, predicate: Any, name: str | None = None) -> Dataset:
        self._check_places_hold("enumerate() and filter()")
        return super().filter(predicate, name)


def request_of(data: Any) -> Request | None:
    return data._request if isinstance(data, Guarded) else None


def check_seed_is_shared(request: Request) -> None:
    if request.reorders:
        require_shared(request.recipe.options.seed)


def _reads(dataset: Dataset, request: Request) -> bool:
    if isinstance(dataset, Guarded) and dataset._request is request:
        return True
    inputs = dataset._inputs() if isinstance(dataset, tf.data.Dataset) else ()
    return any(_reads(each, request) for each in inputs)


def _check_processes(spec: Any, request: Request) -> None:
    distribution = distribution_over_processes()
    if not (distribution and distribution.auto_shard_dataset):
        return
    if request.sharded:
        raise ValueError(
            "keras.distribution would divide this shard among the processes again, and so drop "
            "rows. Leave out feeder.shard(), or give the distribution auto_shard_dataset=False."
        )
    if any(leaf.shape[0] is None for leaf in tf.nest.flatten(spec)):
        raise ValueError(  # Keras's own error would advise batching the batches.
            "keras.distribution divides batches among processes only if all of them are full. "
            'Pass last_batch="pad" to dataset(), or for training "discard" or "roll_over".'
        )
