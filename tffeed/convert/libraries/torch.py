"""PyTorch's tensors, also those that NumPy cannot take as they are."""

from typing import Any

from tffeed.convert.libraries.base import Adapter

_NUMPY_FLOATS = ("torch.float16", "torch.float32", "torch.float64")


class Tensor(Adapter):
    module, classes = "torch", ("Tensor",)

    def by_rows(self, leaf: Any) -> Any:
        if leaf.is_floating_point() and str(leaf.dtype) not in _NUMPY_FLOATS:
            leaf = leaf.float()  # It holds every bfloat16 and float8 exactly.
        return leaf.detach().to_dense()

    def cell(self, value: Any) -> Any:
        try:
            array = value.numpy()  # This runs for every row of a data set.
        except (RuntimeError, TypeError):
            array = self.plain(value)
        return array if array.ndim else array[()]

    def plain(self, leaf: Any) -> Any:
        return self.by_rows(leaf).numpy(force=True)


ADAPTERS = [Tensor()]
