"""Which parameters a hook declares."""

import inspect
import sys
from functools import partial
from typing import Any


def signature_of(hook: Any) -> inspect.Signature:
    modules = filter(None, map(sys.modules.get, ("keras", "tf_keras")))
    if any(isinstance(hook, keras.layers.Layer) for keras in modules):
        return inspect.signature(lambda x, training: x)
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
