"""pandas's frames and series. A struct is an Arrow one, or cells that are dicts."""

import pickle
from collections.abc import Mapping
from itertools import filterfalse, islice, takewhile
from typing import Any

import pandas as pd

from tffeed.convert.cells import cell_kind, fields_of_dicts, is_null
from tffeed.convert.libraries.base import Adapter
from tffeed.convert.libraries.pyarrow import Array as ArrowArray
from tffeed.convert.pandas import from_pandas
from tffeed.core.column import SAMPLE_ROWS, Column
from tffeed.core.keys import is_dict


class Values(Adapter):
    module, classes = "pandas.api.extensions", ("ExtensionArray",)

    def plain(self, leaf: Any) -> Column:
        return from_pandas(leaf)


class Index(Values):
    module, classes = "pandas", ("Index",)


class Series(Values):
    module, classes = "pandas", ("Series",)

    def own_copy(self, leaf: Any) -> Any:
        return _own_copy(leaf)

    def fields(self, column: Any) -> Mapping[str, Any]:
        if isinstance(column.dtype, pd.ArrowDtype):
            return ArrowArray().fields(column.array.__arrow_array__())
        return fields_of_dicts(column.to_numpy()) if column.dtype == object else {}


class Frame(Adapter):
    module, classes = "pandas", ("DataFrame",)

    def own_copy(self, leaf: Any) -> Any:
        return _own_copy(leaf)

    def labels(self, leaf: Any) -> list[Any]:
        return list(leaf.columns)

    def structs(self, frame: Any) -> dict[Any, Any]:
        found = {}
        for place, (label, dtype) in enumerate(frame.dtypes.items()):
            if isinstance(dtype, pd.ArrowDtype):
                found[label] = frame.iloc[:0, place]
            elif pd.api.types.is_object_dtype(dtype):
                cells = filterfalse(is_null, frame.iloc[:, place].to_numpy())
                found[label] = list(islice(takewhile(is_dict, cells), SAMPLE_ROWS))
        return found


def _own_copy(leaf: Any) -> Any:
    """pandas's own copy would share cells that are lists or dicts with the source."""
    cells = leaf.iloc[:1].to_numpy(object).flat
    shallow = any(cell_kind(cell) == "list" or isinstance(cell, dict) for cell in cells)
    return pickle.loads(pickle.dumps(leaf)) if shallow else leaf.copy()


ADAPTERS = [Frame(), Series(), Index(), Values()]
