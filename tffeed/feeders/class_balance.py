"""What options need to know of a feeder's own labels: class weights, balance and strata."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tffeed.encode.faults import Refusal
from tffeed.encode.keyed import Keyed
from tffeed.encode.labels import require_whole, to_ids
from tffeed.encode.outputs import ClassWeights
from tffeed.encode.scalars import plain_scalar
from tffeed.encode.schema import Field
from tffeed.encode.shapes import conform
from tffeed.errors import listing
from tffeed.feeders.groups import factorize
from tffeed.feeders.recipe import Recipe
from tffeed.sources.base import ChunkedSource, count_values
from tffeed.sources.cells import cell_kind, from_cells
from tffeed.sources.column import concat
from tffeed.structure import Array, Path, describe


def class_weights(recipe: Recipe) -> dict[Path, ClassWeights]:
    option, labels = recipe.options.class_weight, recipe.labels
    if option is None or (not labels and recipe.data.inherited):
        return {}
    if [field.path for field in labels] == [("y",)] and not _is_by_key(option):
        option = {"y": option}
    keyed = Keyed("class_weight", option, [field.keys for field in labels], "y")
    if not keyed.by_key:  # One setting for all outputs means those that have classes.
        labels = [field for field in labels if field.n_classes] or labels
    wanted = {field.path: keyed.get(field.keys) for field in labels}
    return {
        field.path: _balanced(recipe, field) if own == "balanced" else _listed(recipe, field, own)
        for field in labels
        if (own := wanted[field.path]) is not None
    }


def _is_by_key(option: Any) -> bool:
    return isinstance(option, Mapping) and any(
        isinstance(v, Mapping | str) for v in option.values()
    )


def _listed(recipe: Recipe, field: Field, weights: Any) -> ClassWeights:
    name = describe(field.origin or field.path)
    if not isinstance(weights, Mapping) or not weights:
        raise ValueError(f'class_weight for {name} must be {{class: weight}} or "balanced".')
    _require_classes(field, "class_weight")
    keys = list(map(plain_scalar, weights))
    if field.n_classes:
        try:
            ids = to_ids(conform(from_cells(keys), field.kind, ()), field).values
        except Refusal as refusal:
            raise ValueError(
                f"class_weight has the class {refusal.fault.value}, which {name} does not have. "
                f"Its classes are {listing(field.class_array.tolist())}."
            ) from None
    elif all(cell_kind(key) == "number" and key % 1 == 0 for key in keys):
        ids = np.array(keys)
        if not (recipe.data.is_stream or recipe.data.is_chunked):  # Those are checked as read.
            for rows in recipe.scan([field.path], "Reading labels"):
                require_whole(rows.columns[field.path].values, field, "class_weight")
    else:
        raise ValueError(f"{name} holds numbers, but class_weight has the classes {listing(keys)}.")
    values = np.array(list(weights.values()), np.float32)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"class_weight for {name} must hold finite numbers that are not negative.")
    return ClassWeights(ids, values)


def _balanced(recipe: Recipe, field: Field) -> ClassWeights:
    _require_classes(field, "class_weight")
    counts = _counts(recipe, field)
    counts.pop(-1 if field.n_classes else field.ignore, None)
    keys, sizes = np.array(list(counts) or [0]), np.array(list(counts.values()) or [1])
    require_whole(keys, field, "class_weight")
    return ClassWeights(keys, sizes.sum() / (len(sizes) * sizes))


def _counts(recipe: Recipe, field: Field) -> Counter[Any]:
    total: Counter[Any] = Counter()
    source = recipe.data.source
    _watch(recipe, field)
    if isinstance(source, ChunkedSource) and recipe.view.whole and not field.columns:
        address = recipe.data.encoder.addresses([field.path])[0]
        tally = source.known_tally(address)  # From the pass that counted the partitions.
        if tally and not source.sample([address], ())[address].values.shape[1:]:
            with suppress(Refusal):  # The scan below names the row.
                values = conform(from_cells(list(tally)), field.kind, ())
                keys = to_ids(values, field) if field.n_classes else values
                for key, count in zip(keys.values.tolist(), tally.values(), strict=True):
                    total[key] += count
                return total
    for rows in recipe.scan([field.path], "Counting classes"):
        total.update(count_values(rows.columns[field.path]))
    return total


def class_of_each_item(recipe: Recipe, option: str, key: Any) -> Array:
    """Each item's class as a code from 0, or -1 if its label is ignored."""
    labels = recipe.labels
    if key is not True:
        keyed = Keyed(option, {key: True}, [field.keys for field in labels], "y")
        labels = [field for field in labels if keyed.get(field.keys)]
    if len(labels) != 1:
        keys = listing([field.keys[0] for field in labels])
        fix = f"Name one key of y: {keys}." if labels else "Pass y or target."
        raise ValueError(f"{option} needs one label. {fix}")
    [field] = labels
    if field.shape not in ((), (1,)):
        raise ValueError(
            f"{option} needs one class per row, but the rows of {describe(field.path)} have the "
            f"shape {field.shape}. For one-hot rows, pass n_classes."
        )
    _watch(recipe, field)
    column = concat(
        [rows.columns[field.path] for rows in recipe.scan([field.path], "Reading labels")]
    )
    values: Array = column.values.ravel()
    if field.n_classes:
        return values
    if column.words is None:
        require_whole(values, field, option)
    ignored = (values != values) | (values == field.ignore)
    return np.where(ignored, -1, factorize(column.reshaped(values.shape)))


def _watch(recipe: Recipe, field: Field) -> None:
    if recipe.data.watch:
        recipe.data.check_unchanged(*recipe.data.encoder.addresses([field.path]))


def _require_classes(field: Field, option: str) -> None:
    if not field.n_classes and (field.kind != "number" or field.shape not in ((), (1,), (None,))):
        raise ValueError(f"{option} needs n_classes or classes for {describe(field.path)}.")
