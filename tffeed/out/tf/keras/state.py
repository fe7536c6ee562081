"""Everything in a fit that decides its later weights, as named arrays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from tffeed.core.keys import Array
from tffeed.out.tf.keras.versions import KERAS_3

_WATCHERS = ("EarlyStopping", "ModelCheckpoint", "ReduceLROnPlateau")
_THEIR_NUMBERS = ("best", "best_epoch", "cooldown_counter", "wait")


def variables_of(model: Any) -> list[Any]:
    """Weights, the states of optimizers and of random layers, and the epoch's metrics so far."""
    optimizers = optimizers_of(model).values()
    if KERAS_3:
        found = [v for owner in (model, *optimizers) for v in owner.variables]
    else:
        generators = [own._generator for own in _keras_2_generators(model)]
        found = [*model.variables, *(generator.state for generator in generators if generator)]
        for optimizer in optimizers:
            parts = tf.train.TrackableView(optimizer).descendants()  # With the learning rate.
            slots = optimizer.variables() if callable(optimizer.variables) else optimizer.variables
            found += [part for part in (*parts, *slots) if isinstance(part, tf.Variable)]
    found += [variable for metric in model.metrics for variable in metric.variables]
    return list({id(variable): variable for variable in found}.values())


def optimizers_of(model: Any) -> dict[str, Any]:
    """By attribute. Those of Keras 2 have no common base class."""
    return {name: own for name, own in vars(model).items() if hasattr(type(own), "apply_gradients")}


def value_of(variable: Any) -> Array:
    return np.array(variable.numpy())


def keep_randomness_in_variables(model: Any) -> None:
    """Keras 2's Dropout and its kin keep their state inside an op, where nothing can save it."""
    hidden = [own for own in _keras_2_generators(model) if own._rng_type == "legacy_stateful"]
    for generator in hidden:
        generator._rng_type, generator._built = "stateful", False
        generator._maybe_init()
    if hidden:
        model.make_train_function(force=True)


def of_model(model: Any) -> dict[str, Array]:
    return {f"model/{at}": value_of(own) for at, own in enumerate(variables_of(model))}


def fits(model: Any, state: Mapping[str, Array]) -> bool:
    saved = [array.shape for name, array in state.items() if name.startswith("model/")]
    with suppress(ValueError):  # Keras 2 will not list those of a model that is not built.
        return saved == [tuple(variable.shape) for variable in variables_of(model)]
    return False


def restore_model(model: Any, state: Mapping[str, Array]) -> None:
    for at, variable in enumerate(variables_of(model)):
        variable.assign(state[f"model/{at}"])


def of_callbacks(callbacks: Sequence[Any]) -> dict[str, Array]:
    """What Keras's own callbacks remember of earlier epochs."""
    state = {}
    for key, callback in _watchers(callbacks):
        for name in _THEIR_NUMBERS:
            if (number := getattr(callback, name, None)) is not None:
                state[f"{key}/{name}"] = np.asarray(number)
        for at, weight in enumerate(getattr(callback, "best_weights", None) or ()):
            state[f"{key}/best_weights/{at}"] = np.asarray(weight)
    return state


def restore_callbacks(callbacks: Sequence[Any], state: Mapping[str, Array]) -> None:
    for key, callback in _watchers(callbacks):
        for name in _THEIR_NUMBERS:
            if f"{key}/{name}" in state:
                setattr(callback, name, state[f"{key}/{name}"].item())
        if best := [own for name, own in state.items() if name.startswith(f"{key}/best_weights/")]:
            callback.best_weights = best


def _watchers(callbacks: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for kind in _WATCHERS:
        found = [own for own in callbacks if isinstance(own, getattr(tf.keras.callbacks, kind))]
        yield from ((f"{kind}/{at}", callback) for at, callback in enumerate(found))


def _keras_2_generators(model: Any) -> list[Any]:
    layers = () if KERAS_3 else model._flatten_layers()
    return [layer._random_generator for layer in layers if hasattr(layer, "_random_generator")]
