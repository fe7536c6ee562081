"""Give the fields whose rows vary what their `Pad` asks for, and hold their rows to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tffeed.core.column import Column, offsets_of, ranges
from tffeed.core.keys import KeyPath, describe, values_of
from tffeed.core.pad import Pad
from tffeed.encode.codecs import Codec
from tffeed.encode.codecs.weights import weighed_labels
from tffeed.encode.columns.faults import refuse


def laid_out(
    fields: Mapping[KeyPath, Codec], asked: Mapping[KeyPath, Any], option: Any
) -> dict[KeyPath, Codec]:
    """`asked` has the `pad_value` of each field. Weights are laid out like their labels."""
    varying = {path: own for path, own in asked.items() if fields[path].ragged}
    pads = {
        path: own for path, own in varying.items() if isinstance(own, Pad) and path[0] != "weight"
    }
    _check(option, pads, [path for path in varying if path not in pads and path[0] != "weight"])
    result = dict(fields) | {path: fields[path].padded_by(pad) for path, pad in pads.items()}
    for path in (path for path in varying if path[0] == "weight"):
        labels = weighed_labels(path, result)
        first, *others = {replace(own.padding, value=0) for own in labels if own.ragged}
        if others:
            raise ValueError(
                "These labels are padded in different ways, so they cannot share weights by "
                "position. Give sample_weight a key for each."
            )
        result[path] = fields[path].padded_by(first)
    return result


def _check(option: Any, pads: Mapping[KeyPath, Pad], plain: list[KeyPath]) -> None:
    if not pads and any(isinstance(own, Pad) and own.static_length for own in values_of(option)):
        raise ValueError(
            "Pad has a length, but no rows vary in length. To pad or cut the rows of an array, "
            'name it: pad_value={"x": Pad(...)}.'
        )
    if plain and (left := [path for path, pad in pads.items() if pad.side == "left"]):
        raise ValueError(
            f"{describe(left[0])} is padded on the left, but {describe(plain[0])} would be on the "
            "right, so their steps would not line up. Give that a Pad too, with the side you mean."
        )


def refuse_long_rows(field: Codec, column: Column) -> None:
    length = field.pad_length
    if isinstance(length, int) and not field.truncate and column.offsets is not None:
        fix = "Raise the length of its Pad, or pass truncate=True."
        refuse(Column(column.lengths), column.lengths > length, f"a length above {length}", fix)


def truncated(field: Codec, column: Column) -> Column:
    """Encoded rows, cut on their padded side."""
    if not field.truncate or column.offsets is None:
        return column
    lengths = column.lengths.clip(max=field.pad_length)
    starts = column.offsets[1:] - lengths if field.pad_side == "left" else column.offsets[:-1]
    return replace(
        column, values=column.values[ranges(starts, lengths)], offsets=offsets_of(lengths)
    )
