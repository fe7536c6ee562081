"""A DataArray is the array that it wraps. A Dataset is a mapping of them, and so needs nothing."""

from collections.abc import Mapping
from typing import Any

from tffeed.convert.libraries.base import Adapter
from tffeed.core.errors import DataError
from tffeed.core.keys import KeyPath, describe


class DataArray(Adapter):
    module, classes = "xarray", ("DataArray", "Variable")

    def unwrapped(self, leaf: Any) -> Any:
        return leaf.to_numpy() if leaf.chunks is None else leaf.data

    def plain(self, leaf: Any) -> Any:
        return leaf.to_numpy()

    def check_together(self, leaves: Mapping[KeyPath, Any]) -> None:
        firsts: dict[Any, KeyPath] = {}
        for path, leaf in leaves.items():
            if not leaf.dims:
                raise DataError(
                    f"{describe(path)} has no dimension, so no rows. Leave it out with drop_vars."
                )
            rows = leaf.dims[0]
            first = firsts.setdefault(rows, path)
            own, other = (getattr(a, "indexes", {}).get(rows) for a in (leaf, leaves[first]))
            if own is not None and other is not None and not own.equals(other):
                raise DataError(
                    f"{describe(first)} and {describe(path)} have different coordinates along "
                    f"{rows!r}. Align them with xarray.align, or pair them by position with .data."
                )
        for path, leaf in leaves.items():
            for rows in leaf.dims[1:]:
                if rows in firsts and rows != leaf.dims[0]:
                    raise DataError(
                        f"The first dimension is the rows, but {describe(path)} has {leaf.dims} "
                        f"and {describe(firsts[rows])} has {leaves[firsts[rows]].dims}. Put the "
                        "same one first with transpose, or leave one of them out with drop_vars."
                    )


ADAPTERS = [DataArray()]
