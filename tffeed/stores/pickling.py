"""Pickle and copy what holds a store: as its data and its encoding, and files by their paths.

A store is opened anew at the other end, so its threads, locks and buffers never travel.
"""

import copy
import importlib
import io
import mmap
import os
import pickle
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from tffeed.convert.kinds import is_a
from tffeed.core.digests import digest_of
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.stores import cache
from tffeed.stores.base import Access, Store
from tffeed.stores.encoded import EncodedStore
from tffeed.stores.raw import RawStore
from tffeed.stores.read.store import ReadStore

T = TypeVar("T")

_COMPARED_ROWS = 64
_OPENED = ("_columns", "positions", "_origin")  # What opening a cache sets.


class Portable(Generic[T]):
    """Lets any pickler send a value with stores and lambdas in it."""

    def __init__(self, value: T) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        pickler = _Pickler(self.value, stays_here=False)
        return _load, (pickler.file.getvalue(), pickler.beside)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Portable[T]":
        pickler = _Pickler(self.value, stays_here=True)
        beside = [copy.deepcopy(own, memo) if _is_data(own) else own for own in pickler.beside]
        return _load(pickler.file.getvalue(), beside)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Arrays and frames are left to the outer pickler, which may share or map them."""

    def __init__(self, value: Any, stays_here: bool) -> None:
        self.file, self._stays_here = io.BytesIO(), stays_here
        self.beside: list[Any] = []
        super().__init__(self.file, pickle.HIGHEST_PROTOCOL)
        self.dump(value)

    def persistent_id(self, value: Any) -> int | None:
        shared = self._stays_here and (callable(value) or _is_executor(value))
        if not (_is_data(value) or shared):
            return None
        self.beside.append(value)
        return len(self.beside) - 1

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Store):
            return _reduce_store(value)
        if isinstance(value, np.ndarray) and (whole := _file_of(value)) is not None:
            start = value.ctypes.data - whole.ctypes.data
            place = whole.offset, whole.nbytes, start, value.shape, value.strides, value.dtype
            return _map_again, (whole.filename, *place)
        if is_a(value, "h5py", "Dataset"):
            value.file.flush()
            return _open_hdf5, (os.path.abspath(value.file.filename), value.name)
        if _is_executor(value):  # It belongs to this process, and the batches do not depend on it.
            return type(None), ()
        return super().reducer_override(value)


def _load(pickled: bytes, beside: list[Any]) -> Portable[Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return beside[place]

    return Portable(Unpickler(io.BytesIO(pickled)).load())


def _is_data(value: Any) -> bool:
    if type(value) is np.ndarray or type(value) is np.memmap:
        return _file_of(value) is None
    return is_a(value, "pandas", "DataFrame", "Series")


def _is_executor(value: Any) -> bool:
    return isinstance(value, Executor) or is_a(value, "distributed", "Client")


def _reduce_store(store: Store) -> Any:
    if store.access == Access.ONCE:
        raise TypeError(
            "A feeder over a one-shot iterator cannot be pickled or copied: each row comes only "
            "once, so it cannot go to both. Pass a function that returns the iterator, or use "
            "feeder.cache()."
        )
    if isinstance(store, ReadStore):
        opened = store.options, store._inherited, type(store._source)
        return type(store), opened, {"errors": dict(store.errors)}
    if isinstance(store, RawStore):
        store.check_unchanged()
        encoder = store.encoder if store.is_planned else None
        return type(store), (store.options, store._inherited, encoder)
    if isinstance(store, EncodedStore) and store.folder:
        state = {name: value for name, value in vars(store).items() if name not in _OPENED}
        return _open_cache, (type(store), store.folder, _mark(store)), state
    return NotImplemented


def _open_cache(kind: type[EncodedStore], folder: Path, mark: str) -> EncodedStore:
    if not folder.exists():
        raise FileNotFoundError(
            f"The cache in {folder} is gone. A temporary one lasts as long as the feeder that "
            "made it: keep that, or give cache() a path."
        )
    store = kind.__new__(kind)
    vars(store).update(vars(cache.read(folder)))
    if _mark(store) != mark:
        raise DataError(f"The cache in {folder} has been overwritten. Open it with tffeed.load.")
    return store


def _mark(store: EncodedStore) -> str:
    rows = np.linspace(0, store.n_rows - 1, _COMPARED_ROWS).astype(np.int64)
    return digest_of(store.n_rows, [own.take(rows).array() for own in store._columns.values()])


def _file_of(array: Any) -> Any:
    """The memmap that an array is a view of, if its file still holds its values."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_file = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap)
    kept = is_file and array.mode != "c" and array.filename and os.path.exists(array.filename)
    return array if kept else None


def _map_again(
    path: str, offset: int, size: int, start: int, shape: Any, strides: Any, dtype: Any
) -> Array:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r", offset, size), start, strides)


def _open_hdf5(path: str, name: str) -> Any:
    return importlib.import_module("h5py").File(path, "r")[name]
