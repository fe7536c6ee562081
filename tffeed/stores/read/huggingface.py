"""A Hugging Face `Dataset` as a dict of Arrow columns, but for what must be decoded row by row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tffeed.convert.kinds import is_a


def is_huggingface(leaf: Any) -> bool:
    return is_a(leaf, "datasets", "Dataset")


def class_names(dataset: Any) -> dict[str, list[str]]:
    """Those of each column of `ClassLabel`s, or of lists of them."""
    features = {name: getattr(own, "feature", own) for name, own in dataset.features.items()}
    return {
        name: own.names for name, own in features.items() if is_a(own, "datasets", "ClassLabel")
    }


def unpacked(dataset: Any, named: Mapping[str, Sequence[str]]) -> Any:
    """What to feed in its place, with the ids of some columns as their names."""
    form = dataset.format
    if form["type"] == "custom":
        return _Transformed(dataset, named)
    shown = dataset.column_names if form["output_all_columns"] else form["columns"]
    shown = [name for name in dataset.column_names if name in shown]
    plain = [name for name in shown if not _needs_decoding(dataset.features[name])]
    bare = dataset.with_format(None)
    table = bare.select_columns(plain).with_format("arrow")[:] if plain else None
    columns = {
        name: _Decoded(bare.select_columns(name), name) if name not in plain else table[name]  # type: ignore[index]
        for name in shown
    }
    return columns | {name: _named(columns[name], named[name]) for name in named if name in plain}


def _needs_decoding(feature: Any) -> bool:
    if isinstance(feature, Mapping | list):
        return any(map(_needs_decoding, getattr(feature, "values", lambda: feature)()))
    if hasattr(feature, "feature"):
        return _needs_decoding(feature.feature)
    # Arrow holds an `Array2D` as lists, in a type of its own.
    return hasattr(feature, "decode_example") or hasattr(feature, "shape")


def _named(ids: Any, names: Sequence[str]) -> Any:
    ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
    if not pa.types.is_integer(ids.type):
        lists = ids.cast(pa.large_list(ids.type.value_type))
        return pa.LargeListArray.from_arrays(lists.offsets, _named(lists.values, names))
    codes = pc.dictionary_encode(ids)
    words = [name_of(own, names) for own in codes.dictionary.to_pylist()]
    return pa.array(words, pa.large_string()).take(codes.indices)


def name_of(label: Any, names: Sequence[str]) -> Any:
    """An id without a name, such as -1, is its digits."""
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, list):
        return [name_of(own, names) for own in label]
    if not isinstance(label, int):
        return label
    return names[label] if 0 <= label < len(names) else str(label)


class _Decoded:
    def __init__(self, dataset: Any, name: str) -> None:
        self._dataset, self._name = dataset, name
        self._dtype = getattr(dataset.features[name], "dtype", None)
        self._is_array = hasattr(dataset.features[name], "shape")

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: int) -> Any:
        value = self._dataset[row][self._name]
        return np.array(value, self._dtype) if self._is_array else value


class _Transformed:
    def __init__(self, dataset: Any, named: Mapping[str, Sequence[str]]) -> None:
        self._dataset, self._named = dataset, named

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: int) -> Any:
        item = dict(self._dataset[row])
        return item | {at: name_of(item[at], own) for at, own in self._named.items() if at in item}
