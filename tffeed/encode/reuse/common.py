"""The fields that several feeders have in common, if their rows can share a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from tffeed.convert.cells import is_null
from tffeed.core.errors import DataError, listing
from tffeed.core.keys import KeyPath, describe
from tffeed.encode.codecs import Classes, Codec, Label

Fields = Mapping[KeyPath, Codec]

# How rows were found and mended does not show once they are encoded.
_OWN = {"fills", "exact", "origin", "ignore", "columns", "inputs"}
# What may differ between two codecs, the most telling first: its name for users, and the fix.
_CLASSES = "Give all the same classes, or make one from the other with with_data."
_DIFFERENCES = {
    "classes": ("classes", _CLASSES),
    "n_classes": ("n_classes", _CLASSES),
    "shape": ("rows of shape", "Give all one shape, or pad_value by key for rows that vary."),
    "kind": ("values of kind", "Feed the same kind of values."),
    "dtype": ("dtype", "Give all the same dtype."),
    "label_dtype": ("dtype", "Give all the same dtype."),
    "pad": ("pad_value", "Give all the same pad_value."),
}
_SAME_ENCODING = "Make one from the other with with_data, so that they share an encoding."


def common_fields(feeders: Sequence[Fields]) -> dict[KeyPath, Codec]:
    first = feeders[0]
    for number, own in enumerate(feeders):
        if set(_fed(own)) != set(_fed(first)):
            raise DataError(
                f"feeders[0] gives {', '.join(_fed(first))}, but feeders[{number}] gives "
                f"{', '.join(_fed(own))}. A mix needs one structure; give unlabelled rows a y "
                "that holds ignore_label."
            )
    paths = dict.fromkeys(path for own in feeders for path in own)
    weights = [path for path in paths if path[0] == "weight"]
    if ("weight",) in weights and weights[1:]:
        raise DataError("Some feeders have a sample_weight by key and others not. Give all alike.")
    common = {}
    for path in paths:
        codecs = {number: own[path] for number, own in enumerate(feeders) if path in own}
        common[path] = _common(path, codecs)
        if common[path].ragged and len(codecs) < len(feeders):
            raise DataError(f"Only some feeders have a {describe(path)} by step. Give all one.")
    return common


def _fed(fields: Fields) -> list[str]:
    return [describe(path) for path in fields if path[0] != "weight"]


def _common(path: KeyPath, codecs: Mapping[int, Codec]) -> Codec:
    """`codecs` has the field's codec by the number of each feeder that has one."""
    stored = {number: codec.to_json() for number, codec in codecs.items()}
    if len({repr(own.get("steps")) for own in stored.values()}) > 1:
        raise DataError(
            f"These feeders have learnt different prepares for {describe(path)}, so equal values "
            f"would be fed as different ones. {_SAME_ENCODING}"
        )
    keys = dict.fromkeys([*_DIFFERENCES, *(key for own in stored.values() for key in own)])
    for key in (key for key in keys if key not in _OWN):
        values = {number: own.get(key) for number, own in stored.items()}
        _require_equal(path, values, *_DIFFERENCES.get(key, (key, _SAME_ENCODING)))
    named = {number: list(codec.columns) for number, codec in codecs.items() if codec.columns}
    _require_equal(path, named, "the columns", "Give all the same columns, in one order.")

    first = next(iter(codecs.values()))
    ignored = {n: codec.ignore for n, codec in codecs.items() if isinstance(codec, Label)}
    marks = [value for value in ignored.values() if value is not None]
    if not marks or not isinstance(first, Label):
        return first
    # Class ids have one mark for it, and NaN is no label. Any other value may be a real one.
    if not (isinstance(first, Classes) or all(map(is_null, marks))):
        _require_equal(path, ignored, "ignore_label", "Give all the same one.")
    return replace(first, ignore=marks[0])


def _require_equal(path: KeyPath, values: Mapping[int, Any], what: str, fix: str) -> None:
    for (a, one), (b, other) in pairwise(values.items()):
        if repr(one) != repr(other):
            raise DataError(
                f"{describe(path)} has {what} {_shown(one)} in feeders[{a}], but "
                f"{_shown(other)} in feeders[{b}]. {fix}"
            )


def _shown(value: Any) -> str:
    return f"({listing(value)})" if isinstance(value, list) else repr(value)
