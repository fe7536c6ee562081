"""Sources that give ready-made batches: PyTorch's DataLoader and Keras's PyDataset."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from tffeed.convert.kinds import is_a, is_keras_loader
from tffeed.core.keys import ROLES, flatten


def _is_torch_loader(source: Any) -> bool:
    return is_a(source, "torch.utils.data.dataloader", "DataLoader", "_BaseDataLoaderIter")


def gives_batches(source: Any) -> bool:
    if _is_torch_loader(source):
        return getattr(source, "batch_sampler", True) is not None
    return is_keras_loader(source)


def may_give_batches(source: Any) -> bool:
    """A batched `tf.data.Dataset` looks just like one whose rows vary in length."""
    if not is_a(source, "tensorflow._api.v2.data", "Dataset"):
        return False
    shapes = [getattr(spec, "shape", None) for spec in flatten(source.element_spec, ()).values()]
    return all(shape is not None and shape.rank and shape[0] is None for shape in shapes)


def n_batches(source: Any) -> int | None:
    if is_keras_loader(source):
        try:
            return source.num_batches if hasattr(type(source), "num_batches") else len(source)
        except NotImplementedError:
            return None
    sized = is_a(source, "torch.utils.data", "DataLoader") and gives_batches(source)
    # With an iterable data set, its length is only an estimate.
    if sized and not is_a(source.dataset, "torch.utils.data", "IterableDataset"):
        return len(source) if hasattr(source.batch_sampler, "__len__") else None
    return None


def source_of(leaf: Any) -> Any:
    """Where a leaf's items come from. None for a loader that asks for them by position."""
    if _is_torch_loader(leaf):
        dataset = getattr(leaf, "dataset", None)
        return dataset if isinstance(dataset, Iterable) else None
    return None if is_keras_loader(leaf) else leaf


def items_of(source: Any, is_epoch: bool) -> Iterator[Any]:
    """An iterator over any source. A look at its first item is no epoch."""
    if is_keras_loader(source):
        return _keras_batches(source, is_epoch)
    return _torch_items(source) if _is_torch_loader(source) else iter(source)


def _keras_batches(source: Any, is_epoch: bool) -> Iterator[Any]:
    if is_epoch and hasattr(source, "on_epoch_begin"):
        source.on_epoch_begin()
    try:
        length = n_batches(source)
        for index in count() if length is None else range(length):
            batch = source[index]
            yield _structured(batch) if isinstance(batch, tuple) else batch
    finally:  # Keras stops at the last batch, without asking for the end.
        if is_epoch:
            source.on_epoch_end()


def _torch_items(source: Any) -> Iterator[Any]:
    collate = getattr(source, "collate_fn", None)
    is_torchs = collate is None or getattr(collate, "__module__", "").startswith("torch.")
    for item in source:
        if is_torchs and gives_batches(source):
            yield _collated(item)
        else:
            yield tuple(item) if isinstance(item, list) and len(item) <= len(ROLES) else item


def _collated(value: Any) -> Any:
    """PyTorch gives a row's tuple as a list, and a batch of text as a tuple."""
    if isinstance(value, Mapping):
        return {key: _collated(child) for key, child in value.items()}
    if not isinstance(value, list | tuple):
        return value
    return list(value) if isinstance(value[0], str | bytes) else tuple(map(_collated, value))


def _structured(batch: tuple[Any, ...]) -> tuple[Any, ...]:
    """To Keras, a list of arrays is several inputs or outputs."""
    return tuple(
        tuple(part) if isinstance(part, list) and all(getattr(p, "ndim", 0) for p in part) else part
        for part in batch
    )
