"""Learn a label's classes, and the shape of its ids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.encode.scalars import plain_scalar
from tffeed.encode.schema import Field
from tffeed.errors import DataError, listing
from tffeed.sources.base import SAMPLE_ROWS, Source
from tffeed.sources.cells import cell_kind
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
    shape = field.shape
    if shape == (1,) or (shape == (count,) and all(map(_is_indicator, sample))):
        shape = ()
    elif field.columns and any(column.values.dtype == bool for column in sample):
        raise DataError(f"{name} has {len(sample)} one-hot columns, but n_classes is {count}.")
    if classes and all(type(value) is int and value == id for id, value in enumerate(classes)):
        classes = None
    return replace(
        field,
        kind=cell_kind(classes[0]) if classes else "number",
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


def _is_indicator(column: Column) -> bool:
    """Whether the values look like one-hot or soft rows, and not like a sequence of ids."""
    if column.kind != "number":
        return False
    head = column.take(slice(0, SAMPLE_ROWS))
    values = head.values.data if head.sparse else head.values[~head.gaps()]
    return bool(((values >= 0) & (values <= 1)).all())
