"""Which parameters a hook declares."""

import inspect
import sys
from functools import partial
from typing import Any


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
