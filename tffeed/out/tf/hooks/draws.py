"""Make Keras's random layers draw from the hook's seed.

A layer keeps a counter, which batches that are mapped in parallel reach in any order. Keras has no
argument for a seed, so while hooks are traced, its generators answer from the batch's seed instead.
A `tf.function`'s own graph outlives that seed, so one that draws is traced as plain code.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

import tensorflow as tf

from tffeed.core.signatures import is_layer
from tffeed.order.random import digest
from tffeed.out.tf.graphs import has_op, unconverted
from tffeed.out.tf.hooks.lift import invoke
from tffeed.out.tf.keras.versions import KERAS_3
from tffeed.out.tf.wire import Tensor

_KERAS_2_DRAWS = ("random_normal", "random_uniform", "truncated_normal", "dropout")
_KERAS_2_SEED = "make_seed_for_stateless_op"


class NeedsSeed(Exception):
    """A layer inside a function has drawn, so the hooks must be traced again with a seed."""


@dataclass
class Draws:
    """The draws of one batch, or of one row."""

    seed: Tensor | None
    graph: Any = field(default_factory=tf.compat.v1.get_default_graph)
    counts: dict[Any, int] = field(default_factory=dict)  # By generator, in order of first use.

    def next(self, generator: Any, own_seed: int | None) -> Tensor:
        """Layers that were given one seed draw alike, as they do in Keras."""
        count = self.counts[generator] = self.counts.get(generator, 0) + 1
        name = f"layer {list(self.counts).index(generator)}" if own_seed is None else own_seed
        offset = tf.constant([digest(name, count) % 2**30, 0], tf.int32)
        return offset if self.seed is None else self.seed + offset

    def reach_here(self) -> bool:
        """Not into a loop, which would repeat one draw, nor a `tf.function`, which outlives us."""
        graph = tf.compat.v1.get_default_graph()
        while graph is not self.graph and type(graph).__name__ == "CondBranchFuncGraph":
            graph = graph.outer_graph
        return graph is self.graph and not tf.executing_eagerly()


_draws: ContextVar[Draws | None] = ContextVar("draws", default=None)
_tracing = threading.RLock()


def has_random_layers(hook: Any) -> bool:
    return is_layer(hook) and any(hasattr(layer, "seed") for layer in hook._flatten_layers())


@contextmanager
def drawing_from(seed: Tensor | None) -> Iterator[None]:
    draws = Draws(seed)
    with _tracing, ExitStack() as undo:
        undo.callback(_draws.reset, _draws.set(draws))
        for kind, methods in (_seeded_methods(), _inlining_methods()):
            for name, method in methods.items():
                undo.callback(setattr, kind, name, getattr(kind, name))
                setattr(kind, name, method)
        yield
    if draws.counts and seed is None:
        raise NeedsSeed


def by_row() -> Callable[[Tensor], Any]:
    """A context for each trace of a function of one row, which takes the row's number."""
    batch = _current()
    before = dict(batch.counts) if batch else {}

    @contextmanager
    def drawing(row: Tensor) -> Iterator[None]:
        draws = None
        if batch:
            seed = None if batch.seed is None else batch.seed + row * [1, 0]
            draws = Draws(seed, counts=dict(before))
        token = _draws.set(draws)
        try:
            yield
        finally:
            _draws.reset(token)
        if batch and draws:
            batch.counts |= draws.counts

    return drawing


def _current() -> Draws | None:
    draws = _draws.get()
    return draws if draws and draws.reach_here() else None


@cache
def _inlining_methods() -> tuple[Any, dict[str, Any]]:
    """The class of a `tf.function`, and what replaces its methods."""
    kind = type(tf.function(lambda: None))
    original = kind.__call__

    @wraps(original)  # AutoGraph then leaves it alone, as one of TensorFlow's.
    def call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if _current():
            traced = function.get_concrete_function(*arguments, **keywords)
            if traced.function_def.signature.is_stateful and has_op(traced.graph, "Random"):
                return invoke(function.python_function, arguments, keywords)
        return original(function, *arguments, **keywords)

    return kind, {"__call__": call}


@cache
def _seeded_methods() -> tuple[Any, dict[str, Any]]:
    """Keras's class of generators, and what replaces its methods."""
    if KERAS_3:
        kind = tf.keras.random.SeedGenerator
        return kind, {"next": _seeded(kind.next, "_initial_seed", lambda seed, *_, **__: seed)}
    kind = type(tf.keras.layers.Dropout(0, name="probe")._random_generator)

    def stateless(name: str) -> Callable[..., Any]:
        original = getattr(kind, name)

        def draw(seed: Tensor, *arguments: Any, **keywords: Any) -> Any:
            stand_in = kind(0, rng_type="stateless")
            setattr(stand_in, _KERAS_2_SEED, lambda: seed)
            return seed if name == _KERAS_2_SEED else original(stand_in, *arguments, **keywords)

        return _seeded(original, "_seed", draw)

    return kind, {name: stateless(name) for name in (*_KERAS_2_DRAWS, _KERAS_2_SEED)}


def _seeded(original: Any, own_seed: str, draw: Callable[..., Any]) -> Callable[..., Any]:
    @unconverted
    def method(generator: Any, *arguments: Any, **keywords: Any) -> Any:
        if not (draws := _current()):
            return original(generator, *arguments, **keywords)
        return draw(draws.next(generator, getattr(generator, own_seed)), *arguments, **keywords)

    return method
