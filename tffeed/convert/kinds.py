"""Tell what kind of data a leaf is, without importing its library."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tffeed.convert.libraries import adapter_of
from tffeed.convert.libraries.base import LazyTable
from tffeed.core.column import Column


def is_a(leaf: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return any(isinstance(leaf, getattr(library, name, ())) for name in classes)


def is_dask(leaf: Any) -> bool:
    return is_a(leaf, "dask.array", "Array") or is_a(leaf, "dask.dataframe", "DataFrame", "Series")


def is_stored(leaf: Any) -> bool:
    return is_a(leaf, "h5py", "Dataset") or is_a(leaf, "zarr", "Array")


def is_sparse(leaf: Any) -> bool:
    return is_a(leaf, "scipy.sparse", "spmatrix", "sparray")


def is_lazy_table(leaf: Any) -> bool:
    return isinstance(adapter_of(leaf), LazyTable)


def is_in_memory(leaf: Any) -> bool:
    interfaces = ("__array__", "__arrow_c_stream__", "__arrow_c_array__")
    return not (is_dask(leaf) or is_stored(leaf) or is_lazy_table(leaf)) and (
        isinstance(leaf, list | range | Column)
        or adapter_of(leaf).is_rows
        or any(hasattr(leaf, interface) for interface in interfaces)
    )


def is_stream(leaf: Any) -> bool:
    if (
        is_in_memory(leaf)
        or is_stored(leaf)
        or is_lazy_table(leaf)
        or isinstance(leaf, str | bytes)
    ):
        return False
    return callable(leaf) or isinstance(leaf, Iterable)


def is_indexable(leaf: Any) -> bool:
    """Whether it is a PyTorch-style data set, which gives one row at a time."""
    if not all(hasattr(type(leaf), method) for method in ("__len__", "__getitem__")):
        return False
    known = is_in_memory(leaf) or is_stored(leaf) or is_dask(leaf) or is_lazy_table(leaf)
    iterates = isinstance(leaf, Iterator) or is_keras_loader(leaf)
    iterates |= is_a(leaf, "torch.utils.data", "IterableDataset")
    return not (known or iterates or isinstance(leaf, str | bytes))


def is_keras_loader(source: Any) -> bool:
    return any(
        cls.__name__ in ("PyDataset", "Sequence")
        and cls.__module__.startswith(("keras.", "tf_keras."))
        for cls in type(source).__mro__
    )
