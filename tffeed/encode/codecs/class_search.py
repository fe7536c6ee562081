"""Find a label's classes, and the shape of its ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tffeed.convert.cells import cell_kind
from tffeed.core.column import SAMPLE_ROWS
from tffeed.core.errors import DataError, listing
from tffeed.encode.columns.scalars import plain_scalar
from tffeed.encode.columns.shapes import Shape, row_shape
from tffeed.encode.fields.leaf import Form, Leaf


def classes_of(name: str, leaf: Leaf, form: Form, ignore: Any) -> tuple[Any, ...] | None:
    """The class values in id order, or None if the labels are ids."""
    if leaf.option("classes") is not None:
        return listed_classes(name, leaf, form)
    return None if form.columns else _found(name, leaf, form, ignore)


def listed_classes(name: str, leaf: Leaf, form: Form) -> tuple[Any, ...]:
    classes = _checked(name, leaf.option("classes"), leaf.option("n_classes"))
    names = tuple(map(str, classes))
    if form.columns and set(form.columns) == set(names) and form.columns != names:
        raise DataError(
            f"The one-hot columns of {name} are {listing(form.columns)}, but classes has them in "
            "another order. Put them in the same one."
        )
    return classes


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


def _found(name: str, leaf: Leaf, form: Form, ignore: Any) -> tuple[Any, ...] | None:
    [column], n_classes = leaf.sample, leaf.option("n_classes")
    if form.kind == "number" and column.values.dtype == bool and n_classes == 2:
        return (False, True) if form.shape != (2,) else None
    values = column.categories
    if form.kind != "text" and (values is None or set(values) <= set(range(n_classes or 0))):
        return None
    if values is None:
        return tallied_classes(name, leaf, ignore)
    return _counted(name, values, ignore, n_classes)


def tallied_classes(
    name: str, leaf: Leaf, ignore: Any, tally: Mapping[Any, int] | None = None
) -> tuple[Any, ...]:
    """All the words of a text label, in order."""
    if (tally := tally or leaf.source.tally(leaf.binding.addresses[0])) is None:
        raise ValueError(
            f"{name} holds text, and a stream cannot be searched for its classes. "
            "List them: classes=[...]."
        )
    values = sorted(tally, key=lambda value: value.encode() if isinstance(value, str) else value)
    return _counted(name, values, ignore, leaf.option("n_classes"))


def _counted(name: str, values: list[Any], ignore: Any, n_classes: int | None) -> tuple[Any, ...]:
    values = [value for value in values if value != ignore]
    if n_classes not in (None, len(values)):
        raise DataError(
            f"n_classes is {n_classes}, but {name} has {len(values)} classes: {listing(values)}. "
            "Mend the labels or n_classes, or list the classes in classes=."
        )
    return _checked(name, values, n_classes)


def id_shape(name: str, leaf: Leaf, form: Form, count: int, ignore: Any) -> Shape:
    """The label's own shape for a sequence or mask of ids; none for one id or a one-hot row."""
    heads = [column.take(slice(0, SAMPLE_ROWS)).rectangular() for column in leaf.sample]
    shape = form.shape
    if any(head.kind != "number" for head in heads):
        return () if shape == (1,) else shape
    values = np.concatenate([h.values.data if h.sparse else h.values[~h.gaps()] for h in heads])
    values = values[values != ignore]
    indicators = ((values >= 0) & (values <= 1)).all()
    if shape[:1] == (None,):
        # One pad_value for everything does not turn one-hot rows into sequences.
        one_hot = indicators and row_shape(heads[0]) == (count,)
        return () if one_hot and count > 2 and (heads[0].values.sum(axis=1) == 1).all() else shape
    if shape == (1,) or (shape == (count,) and indicators):
        return ()
    if len(shape) == 1 and values.dtype == bool and (count > 2 or form.columns):
        raise DataError(f"{name} has {shape[0]} one-hot columns, but n_classes is {count}.")
    return shape
