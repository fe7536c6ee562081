"""Refuse to train on chunks that are sorted by label, if a buffer holds too few to mix them."""

from weakref import WeakSet

import numpy as np

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.encode.codecs import labels_of
from tffeed.order.segments import select
from tffeed.run.recipe import Recipe

_SAMPLED_CHUNKS = 16
_SAMPLED_ROWS = 1024  # Of each chunk.
_SAMPLED_VALUES = 1 << 18
# The chunks that a buffer needs for sorted data to train within two points of an exact shuffle.
_CHUNKS_IF_SORTED = 100
_CHUNKS_PER_CLASS = 5

_passed: WeakSet[Recipe] = WeakSet()


def refuse_sorted_chunks(recipe: Recipe) -> None:
    """Only the labels of a few chunks are read, and only once for a recipe that passes."""
    if "shuffle_buffer" in recipe.options.given or recipe in _passed:
        return
    store, view, buffer = recipe.store, recipe.view, recipe.buffer_items
    edges, by_chunk = recipe.by_chunk
    edges, fields = np.unique(edges), {own.path: own for own in labels_of(store.fields.values())}
    n_chunks, n_buffers = len(edges) - 1, -(-len(view) // buffer)
    held = max(1.0, n_chunks / n_buffers)
    paths = list(fields)
    if not paths or n_buffers == 1:
        return
    width = max(
        store.row_bytes(path) if own.ragged else int(np.prod(own.fixed_shape))
        for path, own in fields.items()
    )
    count = min(_SAMPLED_ROWS, max(8, _SAMPLED_VALUES // max(1, width)))
    items = [_sample(edges[c], edges[c + 1], count) for c in _sample(0, n_chunks, _SAMPLED_CHUNKS)]
    rows = np.unique(view.first_rows(select(by_chunk, np.concatenate(items))))
    chunks = store.edges.searchsorted(rows, "right")
    loaded = store.load(paths, rows, lambda: False)
    for path, labels in loaded.take(paths, slice(0, len(rows))).items():
        needed = _chunks_needed(labels, chunks, fields[path].n_classes)
        if needed * (1 - held / n_chunks) > held:
            raise DataError(
                f"The data is sorted or grouped by {fields[path].name}, and "
                f"the default shuffle_buffer holds only {held:.0f} of its {n_chunks} chunks, so a "
                "model would see one part of the labels after another. Train on feeder.cache(), "
                "which shuffles exactly. Or pass shuffle_buffer: enough for hundreds of chunks, "
                "or any size to accept this order."
            )
    _passed.add(recipe)


def _chunks_needed(labels: Column, chunks: Array, n_classes: int | None) -> float:
    """How many chunks a buffer needs to even out their differences, beyond those of chance."""
    if labels.offsets is not None:  # A row's middle stands for it, since its ends may be marks.
        filled = labels.lengths > 0
        middles = (labels.offsets[:-1] + labels.lengths // 2)[filled]
        labels, chunks = Column(labels.values[middles], words=labels.words), chunks[filled]
    _, chunks, sizes = np.unique(chunks, return_inverse=True, return_counts=True)
    n, freedom = len(chunks), len(sizes) - 1
    if n <= len(sizes):
        return 0
    values = labels.dense().values
    if labels.words is not None:
        values = np.unique(labels.array(), return_inverse=True)[1]
    whole = values.dtype.kind in "iu"
    values = np.nan_to_num(values.reshape(len(chunks), -1).real.astype(float), posinf=0, neginf=0)
    centred = values - values.mean(0)
    between = (np.add.reduceat(centred, np.cumsum(sizes) - sizes) ** 2).sum(1) @ (1 / sizes)
    share = between / max((centred**2).sum(), 1e-300) - 2 * freedom / n
    # Among many classes, chunks that have none in common may still have similar means.
    one_hot = values.shape[1] > 1 and (np.count_nonzero(values, axis=1) == 1).all()
    _, classes = np.unique(values.argmax(1) if one_hot else values[:, 0], return_inverse=True)
    pairs, counts = np.unique(classes * len(sizes) + chunks, return_counts=True)
    totals = np.bincount(classes)
    chi_squared = (counts**2 / totals[pairs // len(sizes)] / sizes[pairs % len(sizes)]).sum() - 1
    degrees = (len(totals) - 1) * freedom
    chi_squared -= (degrees + 3 * (2 * degrees) ** 0.5) / (n - 1)
    if chi_squared > 0.9 * freedom:  # There may be more classes than so few chunks can show.
        implied = values.shape[1] if one_hot else np.ptp(values) if whole else 0
        chi_squared = max(chi_squared, n_classes or implied)
    # Labels that are only partly sorted do less harm than their share of the variance suggests.
    return float(max(_CHUNKS_IF_SORTED * max(share, 0) ** 1.25, _CHUNKS_PER_CLASS * chi_squared))


def _sample(start: int, stop: int, most: int) -> Array:
    """A position by chance in each of `most` equal stretches: even steps could meet a period."""
    bounds = np.linspace(start, stop, min(most, stop - start) + 1).astype(np.int64)
    picks: Array = np.random.default_rng(start).integers(bounds[:-1], bounds[1:])
    picks[[0, -1]] = start, stop - 1
    return picks
