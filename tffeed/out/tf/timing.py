"""Time a request's dataset by itself, and a model on it, leaving the model as it was."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

import tensorflow as tf

from tffeed.out.tf.dataset import element, make_dataset
from tffeed.out.tf.elements import elements
from tffeed.out.tf.keras import state
from tffeed.out.tf.options import untuned
from tffeed.run.request import Request

_WARM_UP = 4  # Batches, and executions on them.
_ENDLESS = 10**9


class Drained(NamedTuple):
    seconds: float
    rows: int
    batches: int
    busy: dict[str, float]  # Seconds, by stage.


def drain(
    request: Request, seconds: float, watching: AbstractContextManager[dict[str, float]]
) -> Drained:
    """The clock starts at the first batch, since opening, tracing and filling come only once."""

    def timed(hooked: Callable[..., Any]) -> Callable[..., Any]:
        def run(raw: Any) -> Any:
            with tf.control_dependencies([start := tf.timestamp()]):
                batch = hooked(raw)
            with tf.control_dependencies(tf.nest.flatten(batch, expand_composites=True)):
                return batch, tf.stack([start, tf.timestamp()])

        return run

    dataset, _ = elements(request, element, timed)
    batches = iter(untuned(dataset, request))
    next(batches)
    rows = count = 0
    start = now = hooks_until = time.time()  # The clock of tf.timestamp.
    in_hooks = 0.0
    with watching as busy:
        while now <= start + seconds:
            batch, now = next(batches), time.time()
            rows, count = rows + _rows(batch), count + 1
            if request.hooks:  # Several batches are in them at once, which counts once.
                began, ended = batch[1].numpy().tolist()
                in_hooks += max(0, ended - max(began, hooks_until))
                hooks_until = max(hooks_until, ended)
    return Drained(now - start, rows, count, {**busy, **({"hooks": in_hooks} if in_hooks else {})})


def _rows(batch: Any) -> int:
    leaf = tf.nest.flatten(batch)[0]
    return int(leaf.shape[0] or leaf.nrows())


def check_model(model: Any, request: Request) -> None:
    if not isinstance(model, tf.keras.Model):
        raise TypeError(f"profile takes a Keras model, not {type(model).__name__}.")
    if request.mode != "predict" and not getattr(model, "optimizer", None):
        raise ValueError("profile needs a compiled model. Call model.compile first.")
    if not model.built:
        raise ValueError("profile would build this model. Start it with feeder.keras_inputs().")


def step_seconds(model: Any, request: Request, seconds: float) -> tuple[float, float | None]:
    """A step on batches that are ready, and one on the dataset, unless that would time XLA."""
    dataset = make_dataset(request)
    shapes = [spec.shape[1:] for spec in tf.nest.flatten(dataset.element_spec)]
    recompiles = model.jit_compile and not all(shape.is_fully_defined() for shape in shapes)
    with _borrowed(model):
        # This comes first, or the feeder would read ahead while Keras traces the step.
        alone = _step(model, request, dataset.take(_WARM_UP).cache().repeat(), 0.4 * seconds)
        return alone, None if recompiles else _step(model, request, dataset, 0.6 * seconds)


class _TimeIsUp(Exception):
    pass


class _Stopwatch(tf.keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds, self._calls, self._start, self.step = seconds, 0, (0.0, 0), 0.0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        now, self._calls = time.perf_counter(), self._calls + 1
        if self._calls <= _WARM_UP:
            self._start = now, batch
        elif now > self._start[0] + self._seconds:
            self.step = (now - self._start[0]) / (batch - self._start[1])
            raise _TimeIsUp(self.model)  # On JAX, asking for the model puts its variables back.

    on_test_batch_end = on_predict_batch_end = on_train_batch_end


def _step(model: Any, request: Request, dataset: Any, seconds: float) -> float:
    watch = _Stopwatch(seconds)
    with suppress(_TimeIsUp):  # Keras 2 has no other way to stop an evaluation.
        if request.mode == "train":
            model.fit(
                dataset, steps_per_epoch=_ENDLESS, callbacks=[watch], shuffle=False, verbose=0
            )
        else:
            run = model.evaluate if request.mode == "eval" else model.predict
            run(dataset, steps=_ENDLESS, callbacks=[watch], verbose=0)
    gc.collect()  # Keras's iterator lies in a cycle, and its pass would go on reading ahead.
    return watch.step


@contextmanager
def _borrowed(model: Any) -> Iterator[None]:
    """With optimizers of the same kind, since training would build the model's own."""
    attributes = dict(vars(model))
    values = [(own, state.value_of(own)) for own in state.variables_of(model)]
    for name, optimizer in state.optimizers_of(model).items():
        vars(model)[name] = type(optimizer).from_config(optimizer.get_config())
    vars(model)["train_function"] = None
    try:
        yield
    finally:
        model.reset_metrics()
        for variable, value in values:
            variable.assign(value)
        vars(model).clear()
        vars(model).update(attributes)
