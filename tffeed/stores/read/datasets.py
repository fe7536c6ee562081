"""Objects with `__len__` and `__getitem__`. A store holds their row numbers in their place."""

import copy
from collections.abc import Mapping
from typing import Any

from tffeed.convert.kinds import is_indexable
from tffeed.core.keys import ROLES, KeyPath, flatten_roles, rebuild
from tffeed.core.options import Options
from tffeed.encode.codecs import labels_of
from tffeed.encode.schema import Schema
from tffeed.stores.read import huggingface

_TENSORS = "torch.utils.data.dataset", "TensorDataset"


def without_datasets(
    options: Options, inherited: Schema | None
) -> tuple[Options, dict[KeyPath, Any]]:
    """The options with row numbers for each data set, and the data sets by path."""
    options = copy.copy(options)
    if huggingface.is_huggingface(options.x):
        options.x = huggingface.unpacked(options.x, _take_classes(options, inherited))
    if _is_tensors(options.x) and options.y is None:  # Its rows are cut faster by the batch.
        given = dict(zip(("x", "y", "sample_weight"), options.x.tensors, strict=False))
        if "sample_weight" in given and options.sample_weight is not None:
            raise ValueError(
                "The data set's third tensor is its weights, so sample_weight cannot be given too. "
                "Leave out one of them."
            )
        vars(options).update(given)
    leaves = flatten_roles(options.x, options.y)
    if datasets := {path: leaf for path, leaf in leaves.items() if is_indexable(leaf)}:
        leaves |= {path: range(len(dataset)) for path, dataset in datasets.items()}
        options.x, options.y = rebuild(leaves, "x"), rebuild(leaves, "y")
    return options, datasets


def _is_tensors(leaf: Any) -> bool:
    """A subclass may have a `__getitem__` of its own."""
    plain = (type(leaf).__module__, type(leaf).__name__) == _TENSORS
    return plain and len(leaf.tensors) <= len(ROLES)


def _take_classes(options: Options, inherited: Schema | None) -> dict[str, list[str]]:
    """The columns to feed by their class names, which become the `classes` unless those are set."""
    names = huggingface.class_names(options.x)
    if inherited:
        named = {own.keys[0] for own in labels_of(inherited.fields) if own.kind == "text"}
        return {name: own for name, own in names.items() if name in named}
    several = isinstance(options.target, list | tuple)
    found: dict[str, list[str]] = {}
    classes: dict[Any, Any] = {}
    ignored = {}
    given: Any
    for name in options.target if several else [options.target]:
        given, count, ignore = (
            own.get(name, own.get("y")) if isinstance(own, Mapping) else own
            for own in (options.classes, options.n_classes, options.ignore_label)
        )
        classes[name], ignored[name] = given, ignore
        as_names = count not in (0, 1) if given is None else isinstance(given[0], str)
        if name in names and as_names:
            found[name], ignored[name] = names[name], huggingface.name_of(ignore, names[name])
            classes[name] = given or [own for own in names[name] if own != ignored[name]]
    if found:
        options.classes, options.ignore_label = classes, ignored
    return found
