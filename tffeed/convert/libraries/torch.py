"""PyTorch's tensors, also those that NumPy cannot take as they are."""

from typing import Any

from tffeed.convert.libraries.base import Adapter

_NUMPY_FLOATS = ("torch.float16", "torch.float32", "torch.float64")

_number_types: dict[Any, Any] = {}  # NumPy's, for each of PyTorch's dtypes that has been met.


class Tensor(Adapter):
    module, classes = "torch", ("Tensor",)

    def by_rows(self, leaf: Any) -> Any:
        if leaf.is_floating_point() and str(leaf.dtype) not in _NUMPY_FLOATS:
            leaf = leaf.float()  # It holds every bfloat16 and float8 exactly.
        return leaf.detach().to_dense()

    def cell(self, value: Any) -> Any:
        """This runs for every row of a data set, and `numpy` takes five times as long as `item`."""
        if not value.ndim:
            return self._number_type(value)(value.item())
        try:
            return value.numpy()
        except (RuntimeError, TypeError):
            return self.plain(value)

    def _number_type(self, value: Any) -> Any:
        if (dtype := value.dtype) not in _number_types:
            _number_types[dtype] = self.plain(value).dtype.type
        return _number_types[dtype]

    def plain(self, leaf: Any) -> Any:
        return self.by_rows(leaf).numpy(force=True)


ADAPTERS = [Tensor()]
