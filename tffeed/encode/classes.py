"""Learn a label's classes, and the shape of its ids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.encode.dtypes import as_dtype
from tffeed.encode.scalars import fitted, plain_scalar
from tffeed.encode.schema import Field
from tffeed.encode.shapes import Shape, row_shape
from tffeed.errors import DataError, listing
from tffeed.sources.base import SAMPLE_ROWS, Source
from tffeed.sources.cells import cell_kind, is_null
from tffeed.sources.column import Column
from tffeed.structure import Path, describe


def learn_classes(
    field: Field,
    n_classes: int | None,
    given: Sequence[Any] | None,
    sample: list[Column],
    source: Source,
    address: Path,
) -> Field:
    name = describe(field.origin or field.path)
    if given is not None:
        classes = _checked(name, given, n_classes)
    elif field.columns:
        classes = None
    else:
        classes = _found(name, field, sample[0], source, address, n_classes)
    count = len(classes) if classes else n_classes
    assert count is not None
    kind = cell_kind(classes[0]) if classes else "number"
    if not is_null(field.ignore) and cell_kind(field.ignore) != kind:
        field = replace(field, ignore=None)  # It is meant for another key, and could match nothing.
    if field.label_dtype and fitted(count - 1, "number", as_dtype(field.label_dtype)) is None:
        raise ValueError(
            f"The ids of {name} do not fit dtype={field.label_dtype}. Pass a wider one."
        )
    names = tuple(map(str, classes or ()))
    if field.columns and set(field.columns) == set(names) and field.columns != names:
        raise DataError(
            f"The one-hot columns of {name} are {listing(field.columns)}, but classes has them in "
            "another order. Put them in the same one."
        )
    shape = _id_shape(name, field, count, sample)
    if classes and all(type(value) is int and value == id for id, value in enumerate(classes)):
        classes = None
    return replace(
        field,
        kind=kind,
        dtype=np.min_scalar_type(-count).name,
        shape=shape,
        n_classes=count,
        classes=classes,
        pad=-1 if shape[:1] == (None,) else None,
    )


def _checked(name: str, given: Sequence[Any], n_classes: int | None) -> tuple[Any, ...]:
    if isinstance(given, str | set | frozenset) or not hasattr(given, "__len__"):
        raise TypeError(f"classes must list the class values in id order, not be {given!r}.")
    classes = tuple(map(plain_scalar, given))
    kinds = {cell_kind(value) if value == value else "null" for value in classes}
    if kinds not in ({"text"}, {"number"}) or not 2 <= len(set(classes)) == len(classes):
        raise ValueError(
            f"The classes of {name} must be two or more distinct values, all text or all numbers, "
            f"not {listing(classes)}."
        )
    if n_classes not in (None, len(classes)):
        raise ValueError(f"n_classes is {n_classes}, but classes lists {len(classes)} for {name}.")
    return classes


def _found(
    name: str, field: Field, column: Column, source: Source, address: Path, n_classes: int | None
) -> tuple[Any, ...] | None:
    if field.kind == "number" and column.values.dtype == bool and n_classes == 2:
        return (False, True) if field.shape != (2,) else None
    values = column.categories
    if field.kind != "text" and (values is None or set(values) <= set(range(n_classes or 0))):
        return None
    if values is None:
        if (tally := source.tally(address)) is None:
            raise ValueError(
                f"{name} holds text, and a stream cannot be searched for its classes. "
                "List them: classes=[...]."
            )
        values = sorted(
            tally, key=lambda value: value.encode() if isinstance(value, str) else value
        )
    values = [value for value in values if value != field.ignore]
    if len(values) != n_classes:
        raise DataError(
            f"n_classes is {n_classes}, but {name} has {len(values)} classes: {listing(values)}. "
            "Mend the labels or n_classes, or list the classes in classes=."
        )
    return _checked(name, values, n_classes)


def _id_shape(name: str, field: Field, count: int, sample: list[Column]) -> Shape:
    """The label's own shape for a sequence or mask of ids; none for one id or a one-hot row."""
    heads = [column.take(slice(0, SAMPLE_ROWS)).rectangular() for column in sample]
    shape = field.shape
    if any(head.kind != "number" for head in heads):
        return () if shape == (1,) else shape
    values = np.concatenate([h.values.data if h.sparse else h.values[~h.gaps()] for h in heads])
    values = values[values != field.ignore]
    indicators = ((values >= 0) & (values <= 1)).all()
    if field.ragged:  # One pad_value for everything does not turn one-hot rows into sequences.
        one_hot = indicators and row_shape(heads[0]) == (count,)
        return () if one_hot and count > 2 and (heads[0].values.sum(axis=1) == 1).all() else shape
    if shape == (1,) or (shape == (count,) and indicators):
        return ()
    if len(shape) == 1 and values.dtype == bool and (count > 2 or field.columns):
        raise DataError(f"{name} has {shape[0]} one-hot columns, but n_classes is {count}.")
    return shape
