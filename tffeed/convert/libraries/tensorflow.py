"""TensorFlow's ragged and sparse tensors. NumPy converts the dense ones."""

from typing import Any

import numpy as np

from tffeed.convert.libraries.base import Adapter
from tffeed.convert.numpy import from_array
from tffeed.core.column import Column, ranges
from tffeed.core.deferred import Deferred
from tffeed.core.keys import Array


class Ragged(Adapter):
    module, classes, cell_kind, is_rows = "tensorflow", ("RaggedTensor",), "list", True

    def plain(self, leaf: Any) -> Any:
        return leaf.to_list()

    def cell(self, value: Any) -> Any:
        return value.to_list()


class Sparse(Adapter):
    module, classes, cell_kind, is_rows = "tensorflow", ("SparseTensor",), "list", True

    def cell(self, value: Any) -> Array:
        return _Entries(value).dense()

    def plain(self, leaf: Any) -> Column:
        entries = _Entries(leaf)
        if entries.values.dtype == object or len(entries.shape) < 2:
            return from_array(entries.dense())
        return Column(Deferred.of(entries.rows, entries.shape, entries.values.dtype))

    by_rows = plain


class _Entries:
    """A sparse tensor's entries, sorted by row."""

    def __init__(self, tensor: Any) -> None:
        indices, self.shape = np.asarray(tensor.indices), tuple(map(int, tensor.dense_shape))
        if ((indices < 0) | (indices >= self.shape)).any():
            raise ValueError(f"A SparseTensor has indices outside its dense_shape {self.shape}.")
        order = indices[:, 0].argsort(kind="stable")
        self.indices, self.values = indices[order], np.asarray(tensor.values)[order]
        self.starts = self.indices[:, 0].searchsorted(np.arange(self.shape[0] + 1))

    def rows(self, rows: Array) -> Array:
        counts = self.starts[rows + 1] - self.starts[rows]
        own = ranges(self.starts[rows], counts)
        out = np.zeros((len(rows), *self.shape[1:]), self.values.dtype)
        if out.dtype == object:
            out[...] = b""
        at = np.arange(len(rows)).repeat(counts), *self.indices[own, 1:].T
        np.add.at(out, at, self.values[own])
        return out

    def dense(self) -> Array:
        return self.rows(np.arange(self.shape[0]))


ADAPTERS = [Ragged(), Sparse()]
