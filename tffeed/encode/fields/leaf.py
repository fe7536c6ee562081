"""What a codec learns from: a sample of one leaf's columns, and the options that apply to it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tffeed.convert.cells import from_cells
from tffeed.convert.leaves import Layout
from tffeed.core.column import SAMPLE_ROWS, Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Address, KeyPath, describe
from tffeed.core.lazy import lazy
from tffeed.core.pad import Pad
from tffeed.core.preparing import AS_IT_IS
from tffeed.encode.columns.dtypes import (
    FLOAT32,
    TEXT,
    Dtype,
    default_dtype,
    matrix_dtype,
    parse_dtype,
)
from tffeed.encode.columns.shapes import Shape, is_blank, row_shape
from tffeed.encode.fields.binding import Binding
from tffeed.encode.fields.keyed import Keyed


class Sampled(Protocol):
    """What planning needs of a store."""

    complete: bool

    @property
    def layout(self) -> Layout: ...

    def sample(
        self, addresses: Sequence[Address], labels: Collection[Address] = ()
    ) -> dict[Address, Column]: ...

    def whole_column(self, address: Address) -> Column: ...

    def tally(self, address: Address) -> Mapping[Any, int] | None: ...


class Form(NamedTuple):
    """The attributes that every codec begins with."""

    path: KeyPath
    kind: str
    dtype: str
    shape: Shape
    columns: tuple[str, ...] | None


@dataclass(frozen=True)
class Leaf:
    path: KeyPath
    binding: Binding
    sample: list[Column]  # One for each of its columns.
    options: Mapping[str, Keyed]
    source: Sampled
    varies: bool = False  # Whether its rows may differ in length.

    @lazy
    def keys(self) -> list[KeyPath]:
        return self.binding.keys(self.path)

    def option(self, name: str) -> Any:
        return self.options[name].get(self.keys[0])

    @property
    def pad_value(self) -> Any:
        asked = self.option("pad_value")
        return asked.value if isinstance(asked, Pad) else asked

    @property
    def has_classes(self) -> bool:
        return self.option("classes") is not None or (self.option("n_classes") or 0) > 1

    @property
    def is_prepared(self) -> bool:
        """Whether a column of x has a rule, named or "auto"."""
        rule = self.option("prepare")
        return rule != AS_IT_IS and (rule is not None or self.options["prepare"].by_key)

    @lazy
    def typical(self) -> list[Column]:
        if self.binding.matrix or self.source.complete or not is_blank(self.sample[0]):
            return list(map(_typical, self.sample))
        return [self._foreseen(*self.sample)]

    def _foreseen(self, blank: Column) -> Column:
        """What the options tell of a column that is empty in the rows seen."""
        if blank.offsets is not None or self.path[0] == "weight":
            return blank
        if self.varies:
            if self.option("dtype") is None:
                name = self.keys[0][0]
                raise DataError(
                    f"{describe(self.binding.addresses[0])} is empty in the first rows, so the "
                    f'type of its lists is unknown. Give it, as in dtype={{{name!r}: "int64"}}.'
                )
            return blank.reshaped((len(blank), 1))
        fill = self.option("fill") if self.path[0] == "x" else None
        is_text = isinstance(fill, str | bytes) and self.option("dtype") is None
        return from_cells([fill]) if is_text else blank

    @lazy
    def asked(self) -> list[Dtype | None]:
        """What the `dtype` option asks for each column."""
        return list(map(self._asked_dtype, self.keys, self.typical))

    def form(self, as_float: bool = False) -> Form:
        """The leaf as it was given, before the options of its role."""
        addresses, matrix, _ = self.binding
        if matrix:
            names = tuple(str(at[-1]) for at in addresses)
            dtype = matrix_dtype(self.path, self.asked)
            return Form(self.path, "number", dtype.name, (len(names),), names)
        [column], [asked] = self.typical, self.asked
        kind = "number" if as_float else "text" if asked is TEXT else column.kind
        if asked is None:
            asked = FLOAT32 if as_float else default_dtype(column)
        return Form(self.path, kind, asked.name, self._shape(column, kind), None)

    def _shape(self, column: Column, kind: str) -> Shape:
        shape, [address] = row_shape(column), self.binding.addresses
        if not shape:
            in_frame = address != self.path and address[0] != "x"
            return (1,) if (self.path[0] == "x" and kind != "text") or in_frame else ()
        if self.varies:
            return (None, *shape[1:])
        return shape if column.offsets is None else (int(column.lengths[0]), *shape[1:])

    def _asked_dtype(self, keys: KeyPath, column: Column) -> Dtype | None:
        option, role = self.options["dtype"], self.path[0]
        applies = role == "x" or (role == "y" and option.by_key)
        if not applies or (asked := option.get(keys)) is None:
            return None
        dtype = parse_dtype(asked)
        if column.kind != "text" or dtype is TEXT:
            return dtype
        if option.by_key:
            raise DataError(f"{keys[0]!r} holds text, which dtype={dtype} does not parse.")
        return None


def _typical(column: Column) -> Column:
    """The column itself, or for one of mixed cells, the first cell that shows a type."""
    if column.kind != "mixed":
        return column
    for row in range(min(len(column), SAMPLE_ROWS)):
        cells = column.take(slice(row, row + 1))
        typed = from_cells(cells.values.ravel()[:1].tolist())
        if typed.kind != "mixed" and len(typed.values) and not typed.gaps().all():
            if column.offsets is None and column.values.ndim == 1:
                return typed
            values = np.zeros(cells.values.shape, typed.values.dtype)
            return Column(values, None, typed.words, cells.offsets)
    return Column(np.zeros(1, FLOAT32))
