"""Bring a raw column to its field's kind and row shape, or refuse it. Nothing is broadcast."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.convert.cells import cell_kind, from_cells, is_null, plain
from tffeed.core.column import Column
from tffeed.encode.columns.faults import Refusal, refuse, show
from tffeed.encode.columns.strays import holds_numbers, refuse_strays

Shape = tuple[int | None, ...]

HOLDS = {"number": "numbers", "text": "text", "time": "dates", "duration": "durations"}
_SHAPE_FIX = (
    "Give every row the same shape, or pass pad_value if their first axis is meant to vary."
)
_IF_EMPTY = " If it is empty in the first rows, name it in dtype= (and for lists, in pad_value=)."


def is_blank(column: Column) -> bool:
    """Whether no row is there at all, so that the column shows no shape, and perhaps no type."""
    if column.sparse or column.values.shape != (len(column),) or not len(column):
        return False
    return bool(column.take(slice(0, 1)).gaps().all() and column.gaps().all())


def conform(column: Column, kind: str, shape: Shape) -> Column:
    if kind == "number" and holds_numbers(column):
        refuse_strays(column)
    if column.kind == "mixed":
        _refuse_strays(column, kind, shape)
    found = row_shape(column)
    if column.kind == kind and found == shape:
        return column
    fits = column.kind == kind and shape == (1,)
    if (
        not fits
        and (is_blank(column) or not (found or len(column)))
        and (not found or shape[:1] != (None,))
    ):
        return _all_missing(len(column), kind, shape)
    if column.kind != kind and 0 not in column.values.shape:
        _refuse_kind(column, ~column.gaps(), kind)
    if column.kind != kind or (column.offsets is not None and not len(column.values)):
        column = _retyped_gaps(column, kind, shape)
    column = column.ragged() if shape[:1] == (None,) else column.rectangular()
    found = row_shape(column)
    if found == shape:
        return column
    if {found, shape} == {(), (1,)}:
        return column.reshaped((len(column), 1) if shape else (len(column),))
    wrong = np.ones(len(column), bool)
    if column.offsets is not None and shape[:1] != (None,) and shape and found[1:] == shape[1:]:
        wrong = column.lengths != shape[0]
    row = int(wrong.argmax())
    if column.offsets is not None:
        found = (int(column.lengths[row]), *found[1:])
    raise _wrong_shape(shape, found, int(wrong.sum()), row)


def row_shape(column: Column) -> Shape:
    shape: Shape = column.values.shape[1:]
    return shape if column.offsets is None else (None, *shape)


def _wrong_shape(shape: Shape, found: Shape, n_rows: int, row: int) -> Refusal:
    fix = _SHAPE_FIX + _IF_EMPTY * (shape in ((), (1,)))
    return Refusal(f"another shape than {shape}", fix, n_rows, row, f"shape {found}")


def _refuse_kind(column: Column, wrong: Any, kind: str) -> None:
    fix = "Give all its values that one kind, or leave it out with columns=."
    fix += _IF_EMPTY * (kind == "number" and not holds_numbers(column))
    refuse(column, wrong, f"something other than {HOLDS[kind]}", fix)


def _refuse_strays(column: Column, kind: str, shape: Shape) -> None:
    """Name the cells that kept a column from converting."""
    cells = column.values.ravel()
    depth = column.values.ndim - (column.offsets is None)
    if not depth:
        shapes = [None if is_null(cell) else _shape_of(cell) for cell in cells]
        wrong = [row for row, found in enumerate(shapes) if not _fits(found, shape)]
        if wrong:
            raise _wrong_shape(shape, shapes[wrong[0]] or (), len(wrong), wrong[0])
    strays = np.fromiter((not _holds(cell, kind, not depth) for cell in cells), bool, len(cells))
    _refuse_kind(column, strays.reshape(column.values.shape), kind)
    for row, cell in enumerate(cells if not depth else ()):
        if from_cells([cell]).kind == "mixed":
            raise Refusal("a value that has no tensor form", "Convert it.", 1, row, show(cell))
    _refuse_kind(column, np.ones(column.values.shape, bool), kind)


def _shape_of(cell: Any) -> Shape:
    """A cell's shape, with -1 for an axis whose length varies inside the cell."""
    cell = plain(cell)
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return tuple(cell.shape)
    if cell_kind(cell) != "list":
        return ()
    inner = set(map(_shape_of, cell))
    return (len(cell), *(inner.pop() if len(inner) == 1 else (-1,) if inner else ()))


def _fits(found: Shape | None, shape: Shape) -> bool:
    if found is None or (found, shape) == ((), (1,)):
        return True
    sizes = zip(found, shape, strict=True)
    return len(found) == len(shape) and all(expected in (size, None) for size, expected in sizes)


def _holds(cell: Any, kind: str, nested: bool) -> bool:
    cell = plain(cell)
    if nested and cell_kind(cell) == "list":
        return all(_holds(item, kind, nested) for item in cell)
    return is_null(cell) or cell_kind(cell) == kind


def _all_missing(n: int, kind: str, shape: Shape) -> Column:
    column = _blank((n, *(1 if size is None else size for size in shape)), kind)
    return column.ragged() if shape[:1] == (None,) else column


def _retyped_gaps(column: Column, kind: str, shape: Shape) -> Column:
    """Rows that are empty or all gaps, as the field's kind."""
    layout = column.values.shape
    if column.offsets is not None and not layout[0]:
        layout = (0, *shape[1:])
    blank = _blank(layout, kind)
    blank.offsets = column.offsets
    return blank


def _blank(shape: tuple[int, ...], kind: str) -> Column:
    values = np.zeros(shape, {"time": "M8[ns]", "duration": "m8[ns]"}.get(kind, "i1"))
    words = pa.array([""], pa.large_string()) if kind == "text" else None
    return Column(values, np.ones(shape, bool) if math.prod(shape) else None, words)
