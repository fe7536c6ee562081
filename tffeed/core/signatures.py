"""Which parameters a hook or a sampler declares."""

import inspect
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from tffeed.core.keys import values_of

EXTRAS = ("training", "epoch", "seed")  # What a hook gets by name, if it declares them.
_FOR_SAMPLERS = ("rng", "epoch", "index")


def is_layer(hook: Any) -> bool:
    modules = filter(None, map(sys.modules.get, ("keras", "tf_keras")))
    return any(isinstance(hook, keras.layers.Layer) for keras in modules)


def signature_of(hook: Any) -> inspect.Signature:
    if is_layer(hook):
        # A few layers, such as FeatureSpace, replace the `__call__` that takes any keyword.
        parameters = inspect.signature(type(hook).__call__).parameters.values()
        trains = any(p.kind == p.VAR_KEYWORD or p.name == "training" for p in parameters)
        return inspect.signature((lambda x, training: x) if trains else (lambda x: x))
    try:
        signature = inspect.signature(hook)
    except ValueError:  # NumPy's ufuncs and some built-ins have none.
        return inspect.signature(lambda x: x)
    settled = set(hook.keywords) if isinstance(hook, partial) else set()
    # The `seed` of TensorFlow's own stateful ops is an optional int, not a pair.
    module = getattr(hook.func if isinstance(hook, partial) else hook, "__module__", None) or ""
    if module.startswith("tensorflow."):
        settled |= {p.name for p in signature.parameters.values() if p.default is None} & {"seed"}
    kept = [parameter for name, parameter in signature.parameters.items() if name not in settled]
    return signature.replace(parameters=kept)


def parameters(hook: Any) -> Mapping[str, inspect.Parameter]:
    return signature_of(hook).parameters


def _positional(hook: Any) -> list[inspect.Parameter]:
    declared = parameters(hook).values() if callable(hook) else ()
    return [p for p in declared if p.kind <= p.VAR_POSITIONAL and p.name not in EXTRAS]


def n_required(hook: Any) -> int:
    return sum(p.default is p.empty and p.kind != p.VAR_POSITIONAL for p in _positional(hook))


def takes_weight(hook: Any, place: int = 1) -> bool:
    """Whether a hook declares `weight`, or needs the argument at `place` and names it much so."""
    if callable(hook) and "weight" in parameters(hook):
        return True
    name = _positional(hook)[place].name.lower() if n_required(hook) > place else ""
    return "weight" in name or name in ("_", "w", "ws", "wt", "sw")


def parts_taken(augment: Any) -> list[str]:
    """The parts of a labelled batch that an augment hook asks for."""
    if takes_weight(augment, 2):
        return ["x", "y", "weight"]
    names = parameters(augment) if callable(augment) else {}
    open_ended = any(p.kind == p.VAR_POSITIONAL for p in _positional(augment))
    return ["x", "y"] if "y" in names or n_required(augment) > 1 or open_ended else ["x"]


def sampler_arguments(sampler: Any) -> list[str]:
    """Those of `rng`, `epoch` and `index` that it is to be called with."""
    if not callable(sampler):
        raise TypeError(
            f"sampler must be a function that returns positions, not a {type(sampler).__name__}. "
            "For one that can be iterated, pass lambda: list(sampler)."
        )
    declared = [p for p in parameters(sampler).values() if p.kind != p.VAR_KEYWORD]
    given = [p.name for p in declared if p.name in _FOR_SAMPLERS and p.kind != p.POSITIONAL_ONLY]
    for own in declared:
        if own.name not in given and own.default is own.empty and own.kind != own.VAR_POSITIONAL:
            raise TypeError(
                f"sampler needs {own.name!r}, but can be given only rng, epoch and index, by name."
            )
    return given


def need_weights(hooks: Mapping[str, Any]) -> bool:
    """Whether one of these hooks, by option, takes the weights."""
    of_labels = values_of(hooks.get("output_map"))
    augments = map(parts_taken, hooks.get("augment", ()))
    return any("weight" in parts for parts in augments) or any(map(takes_weight, of_labels))
