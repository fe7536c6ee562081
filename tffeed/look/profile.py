"""Whether a model waits for its data, for which stage, and what to change."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from tffeed.core.keys import flatten
from tffeed.core.machine import cores
from tffeed.core.signatures import is_layer
from tffeed.look.activity import watching
from tffeed.look.table import Table
from tffeed.order.epochs import EpochCounter
from tffeed.reading.reader import Reader
from tffeed.run.request import Request
from tffeed.stores.base import Access

_ORDER = ("source", "order", "read", "encode", "prepare", "augment", "hooks")
_BUSY = 0.5  # A stage that works for less of the time holds nothing up.
_WAITS = 0.15  # Less is lost in the noise of two timings.


@dataclass(frozen=True, repr=False)
class Profile:
    """
    Attributes:
        rows_per_second: What the dataset delivers when nothing else runs.
        stages: Each stage's share of the time that the stages took.
        bottleneck: The stage to speed up. "model" if that does not wait, and None if there is no
            model and no stage is slow.
        advice: What to try.
        waiting: The share of the model's step that ready batches would save; None without one.
    """

    rows_per_second: float
    stages: Mapping[str, float]
    bottleneck: str | None
    advice: str
    waiting: float | None

    def __repr__(self) -> str:
        return f"{self._table()!r}\n{self.advice}"

    def _repr_html_(self) -> str:
        return self._table()._repr_html_() + Table(self.advice, (), [])._repr_html_()

    def _table(self) -> Table:
        title = f"{self.rows_per_second:,.0f} rows a second"
        if self.waiting is not None:
            title += f"; the model waits for {self.waiting:.0%} of a step"
        rows = [
            [name, f"{share:4.0%}", "bottleneck" * (name == self.bottleneck)]
            for name, share in self.stages.items()
        ]
        return Table(title, ("stage", "time", ""), rows)


def profile(request: Request, model: Any, seconds: float) -> Profile:
    """`request` never ends."""
    from tffeed.out.tf import timing

    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a positive number, not {seconds!r}.")
    request.recipe.store.require(Access.AGAIN, "profile")
    if model is not None:
        timing.check_model(model, request)
    if request.training:
        (counter := EpochCounter()).set(request.training.counter.next)
        request = replace(request, training=request.training._replace(counter=counter))
    run = timing.drain(request, seconds if model is None else seconds / 3, watching())
    busy = {"source": 0.0, "encode": 0.0} | run.busy
    total, slowest = sum(busy.values()), max(busy, key=busy.__getitem__)
    stages = {name: busy[name] / total if total else 0.5 for name in _ORDER if name in busy}
    bottleneck, waiting = slowest if busy[slowest] > _BUSY * run.seconds else None, None
    if model is not None:
        alone, fed = timing.step_seconds(model, _of_one_size(request), seconds * 2 / 3)
        waiting = max(0.0, 1 - alone / (fed or run.seconds / run.batches))
        # On shared cores a model also loses to stages that would keep up with it by themselves.
        costs = busy[slowest] / run.batches > _WAITS * alone
        bottleneck = slowest if waiting > _WAITS and costs else "model"
    return Profile(
        run.rows / run.seconds, stages, bottleneck, _advice(request, bottleneck), waiting
    )


def _of_one_size(request: Request) -> Request:
    """Keras would trace its step again for a short batch, which would look like waiting."""
    if request.policy == "keep" and request.schedule:
        with suppress(ValueError):  # There is no full batch.
            return replace(request, last_batch="discard")
    return request


def _advice(request: Request, bottleneck: str | None) -> str:
    recipe = request.recipe
    store, options = recipe.store, recipe.options
    match bottleneck:
        case None:
            return "No stage is slow. Only a larger batch_size would give more rows a second."
        case "model":
            return "The feeder keeps up with the model, so there is nothing to change in it."
        case "read":
            return _for_reading(request)
        case "hooks":
            return _for_hooks(request)
        case "augment":
            return "Augment smaller images (the size of Read), or only flip and shift them."
        case "order":
            return "Make the sampler cheaper: compute outside it whatever all epochs share."
        case "encode" if options.one_hot and any((f.n_classes or 0) > 100 for f in recipe.labels):
            return "Try one_hot=False with a sparse loss: one-hot rows of many classes are large."
        case "prepare":
            return "Try cache() on the feeder that has learnt, so that rows are prepared once."
    if store.folder:
        return "The rows are large. Cache them in a smaller dtype, or on a faster disk."
    if bottleneck == "source" and store.access == Access.ANY_ROW:
        return "Fetching rows takes the time. Keep them in a smaller dtype, or on a faster disk."
    return "Try cache(), which reads and encodes the rows once, and then feeds them from files."


def _for_reading(request: Request) -> str:
    options, reading = request.recipe.options, request.recipe.store.reading(request.paths)
    functions = flatten(options.read, ()).values() if options.read else [None]
    tries = []
    if options.workers is None and not all(isinstance(own, Reader) for own in functions):
        tries.append(f"workers={max(2, cores())}, which reads in that many processes")
    if not (reading and reading.extras):
        tries.append("cache(), which reads each row once")
    return (
        f"Try {'; or '.join(tries)}." if tries else "Try more workers, or a dask Client as workers."
    )


def _for_hooks(request: Request) -> str:
    hooks = flatten(request.hooks, ())
    if any(path[0] == "augment" and is_layer(hook) for path, hook in hooks.items()):
        return "Try images.Augment as augment. Or put the layers in the model, if that has a GPU."
    if any(hasattr(hook, "row_function") for hook in hooks.values()):
        return "Move the work on single rows from per_row to read, and add workers or cache()."
    return (
        "Move what is the same in each epoch from the hooks to read, and add cache(). NumPy code "
        "can use several cores there too, with workers."
    )
