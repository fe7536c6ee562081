"""Refuse a column that would be fed as text only because a few cells spoil its numbers."""

from collections.abc import Mapping

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, describe
from tffeed.encode.codecs.unprepared import is_prepared
from tffeed.encode.columns.dtypes import TEXT, parse_dtype
from tffeed.encode.columns.faults import Faults
from tffeed.encode.columns.strays import holds_numbers, is_surely_spoilt, refuse_strays
from tffeed.encode.fields.binding import Bindings
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.fields.leaf import Sampled


def check_numbers(
    source: Sampled,
    bindings: Bindings,
    sample: Mapping[Address, Column],
    options: Mapping[str, Keyed],
) -> None:
    faults, as_text = Faults(0), []
    for path, binding in bindings.items():
        for address, keys in zip(binding.addresses, binding.keys(path), strict=True):
            column, dtype = sample[address], options["dtype"].get(keys)
            n_classes = options["n_classes"].get(keys) if path[0] == "y" else None
            classes = path[0] == "y" and options["classes"].get(keys) is not None
            if (
                classes
                or (column.kind == "text" and path[0] == "x" and is_prepared(options, keys))
                or (n_classes or 0) > 1
                or (dtype is not None and parse_dtype(dtype) is TEXT)
            ):
                continue
            asked = n_classes is not None or (dtype is not None and options["dtype"].by_key)
            needed = binding.matrix or asked or column.kind == "mixed" or path[0] == "weight"
            if holds_numbers(column) and (needed or is_surely_spoilt(column)):
                own = f' If these are names, pass dtype={{{keys[0]!r}: "string"}}.'
                with faults.at(address):
                    refuse_strays(source.whole_column(address), "" if needed else own)
                    if column.kind == "text":  # Among mixed cells, the codec names the row.
                        as_text.append(address)
    if faults.found:
        raise faults.error()
    if as_text:
        raise DataError(
            f"The numbers of {', '.join(map(describe, as_text))} are stored as text. Convert them, "
            "as with pd.to_numeric, or leave them out with columns=."
        )
