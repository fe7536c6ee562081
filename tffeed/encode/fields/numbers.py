"""Refuse columns that must hold numbers and do not, or whose numbers a few cells spoil."""

from collections.abc import Collection

from tffeed.core.column import Column
from tffeed.core.errors import DataError, listing
from tffeed.core.keys import KeyPath, describe
from tffeed.encode.columns.dtypes import TEXT, parse_dtype
from tffeed.encode.columns.faults import Faults
from tffeed.encode.columns.shapes import row_shape
from tffeed.encode.columns.strays import holds_numbers, is_surely_spoilt, refuse_strays
from tffeed.encode.fields.leaf import Leaf


def check_numbers(leaves: Collection[Leaf]) -> None:
    faults, as_text = Faults(0), []
    for leaf in leaves:
        for address, keys, column in zip(
            leaf.binding.addresses, leaf.keys, leaf.sample, strict=True
        ):
            if _may_be_text(leaf, keys, column) or not holds_numbers(column):
                continue
            needed = column.kind == "mixed" or _needs_numbers(leaf, keys)
            if needed or is_surely_spoilt(column):
                or_else = f' If these are names, pass dtype={{{keys[0]!r}: "string"}}.'
                with faults.at(address):
                    refuse_strays(leaf.source.whole_column(address), "" if needed else or_else)
                    if column.kind == "text":  # Among mixed cells, the codec names the row.
                        as_text.append(address)
    if faults.found:
        raise faults.error()
    if as_text:
        raise DataError(
            f"The numbers of {', '.join(map(describe, as_text))} are stored as text. Convert them, "
            "as with pd.to_numeric, or leave them out with columns=."
        )
    _check_matrices([leaf for leaf in leaves if leaf.binding.matrix])


def _may_be_text(leaf: Leaf, keys: KeyPath, column: Column) -> bool:
    role, dtype = leaf.path[0], leaf.options["dtype"].get(keys)
    return (
        (role == "y" and leaf.has_classes)
        or (role == "x" and leaf.is_prepared and column.kind == "text")
        or (dtype is not None and parse_dtype(dtype) is TEXT)
    )


def _needs_numbers(leaf: Leaf, keys: KeyPath) -> bool:
    role, dtype = leaf.path[0], leaf.options["dtype"]
    return (
        leaf.binding.matrix
        or role == "weight"
        or (role == "y" and leaf.option("n_classes") is not None)
        or (dtype.by_key and dtype.get(keys) is not None)
    )


def _check_matrices(leaves: list[Leaf]) -> None:
    others = {
        address: None
        for leaf in leaves
        for address, column in zip(leaf.binding.addresses, leaf.typical, strict=True)
        if column.kind != "number" or row_shape(column)
    }
    if others:
        role = next(iter(others))[0]
        fix = "Pass by_column=True to feed each column with its own dtype, or choose columns="
        raise DataError(
            f"A frame in {role} becomes one matrix of numbers, but these columns hold text, "
            f"times or lists: {listing([at[-1] for at in others], 50)}. "
            + (f"{fix}." if role == "x" else "Pass a dict of its columns instead.")
        )
