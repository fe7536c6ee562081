"""A SavedModel that answers raw columns: the feeder's encoding, its input_map, and the model."""

import keyword
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tffeed.core.keys import Address, KeyPath, describe, flatten, rebuild
from tffeed.derive.mixes import stand_in
from tffeed.encode.codecs import labels_of
from tffeed.out.decode import by_label
from tffeed.out.tf.export.serving import GraphOps, decoded, encoded, inputs_of
from tffeed.out.tf.graphs import has_op
from tffeed.out.tf.hooks.apply import apply_hooks
from tffeed.out.tf.hooks.lift import NeedsSample, invoke
from tffeed.out.tf.keras.versions import on_tensorflow
from tffeed.out.tf.sender import notes
from tffeed.run.request import Request

_INSTEAD = "Save feeder.encoding beside the model, and serve it through with_data."
_CALLS_PYTHON = (
    "export needs a graph that runs without Python, but input_map or the model calls Python "
    f"code. Write that with TensorFlow's operations. Or: {_INSTEAD}"
)


def export(request: Request, model: Any, path: str | os.PathLike[str]) -> None:
    if request.recipe.store.members:
        request = replace(request, recipe=stand_in(request.recipe, "export"))
    _check(request, model)
    fields = [request.recipe.fields[at] for at in request.paths]
    inputs = [own for field in fields for own in inputs_of(field)]
    names, ops = _names([own.address for own in inputs]), GraphOps()

    def serve(*tensors: Any) -> dict[str, Any]:
        given = {own.address: tensor for own, tensor in zip(inputs, tensors, strict=True)}
        raw = {"x": rebuild({field.path: encoded(field, given, ops) for field in fields}, "x")}
        raw |= {str(own.path[0]): tf.zeros((1, *own.shape), own.dtype) for own in notes(request)}
        x, _, _ = apply_hooks(request, raw)
        return _answer(request, invoke(model, (x,), {"training": False}))

    specs = [tf.TensorSpec(*own.spec, name) for own, name in zip(inputs, names, strict=True)]
    try:
        function = tf.function(serve, autograph=False).get_concrete_function(*specs)
    except NeedsSample:
        raise ValueError(_CALLS_PYTHON) from None
    if has_op(function.graph, "PyFunc"):
        raise ValueError(_CALLS_PYTHON)
    root = tf.Module()
    root.used = [*function.variables, *_tables(function)]
    tf.saved_model.save(root, os.fspath(path), {"serving_default": function})


def _check(request: Request, model: Any) -> None:
    recipe = request.recipe
    if _reads_x(request):
        raise ValueError(
            "export cannot put read into a graph. Save feeder.encoding beside the model, and "
            "serve DataFeeder(rows, encoding=..., read=...) with the same read."
        )
    ragged = [describe(path) for path in request.paths if recipe.fields[path].ragged]
    obstacles = {
        "windows": recipe.window or recipe.store.spacing == "overlapping",
        f"rows of varying length, as {', '.join(ragged)} has": ragged,
    }
    for name, present in obstacles.items():
        if present:
            raise ValueError(f"export cannot put {name} into a graph. {_INSTEAD}")
    if not callable(model):
        raise TypeError(f"export takes the model first, then the path, but the model is {model!r}.")
    if isinstance(model, tf.keras.layers.Layer) and not on_tensorflow():
        raise ValueError(
            "export needs Keras on TensorFlow. Save the model, and load and export it in a "
            "process with KERAS_BACKEND=tensorflow."
        )


def _reads_x(request: Request) -> bool:
    """Whether new rows would go through `read`. They do also where a cache holds its results."""
    recipe, schema = request.recipe, request.recipe.store.schema
    if recipe.store.reading(request.paths):
        return True
    if not isinstance(read := recipe.options.read, Mapping):
        return bool(read is not None or schema.picks or "x" in schema.read)
    labels = [(*own.path, *(own.origin or ())[1:]) for own in labels_of(schema.fields)]
    fed = {str(key) for own in schema.of_role("x") for at in own.addresses for key in at}
    return not set(map(str, read)) <= {str(key) for keys in labels for key in keys} - fed


def _answer(request: Request, outputs: Any) -> dict[str, Any]:
    labels = labels_of(request.recipe.schema.fields)
    outputs = tuple(outputs) if isinstance(outputs, list) else outputs
    scores = flatten(outputs, ("y",))
    answer = {_key(path, "scores"): own for path, own in scores.items()}
    if any(label.decodes for label in labels) or scores.keys() <= {own.path for own in labels}:
        for label, own in by_label(labels, outputs):
            answer[_key(label.path, "labels")] = decoded(label, own)
    return answer


def _key(path: KeyPath, last: str) -> str:
    return "_".join([*map(str, path[1:]), last])


def _names(addresses: list[Address]) -> list[str]:
    """Names that a signature can have. TensorFlow changes a caller's keywords in the same way."""
    names: dict[str, tuple[str, Address]] = {}
    for address in addresses:
        keys = address[1:] if address[1:] and isinstance(address[1], str) else address
        name = re.sub(r"\W", "_", "_".join(map(str, keys)))
        name = re.sub(r"[^\0-~]", lambda letter: f"u{ord(letter[0]):04x}", name)
        name = name if name[:1].isalpha() else f"arg_{name}"
        name += "_" * (keyword.iskeyword(name) or name == "self")
        _, first = names.setdefault(name.lower(), (name, address))
        if first != address:
            raise ValueError(
                f"A SavedModel cannot tell {describe(first)} from {describe(address)}, since it "
                "ignores case and punctuation. Rename one."
            )
    return [name for name, _ in names.values()]


def _tables(function: Any) -> list[Any]:
    """The lookup tables that the graph uses, also those that only a hook can reach."""
    owners = (getattr(tensor, "_parent_trackable", None) for tensor in function.captured_inputs)
    return [owner() for owner in owners if owner]
