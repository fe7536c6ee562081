"""Values that stand beside the rows, such as `groups` and `stratify`, as codes."""

from typing import Any

import numpy as np

from tffeed.encode.binding import addresses_of, find_one
from tffeed.encode.dtypes import is_float
from tffeed.errors import DataError
from tffeed.feeders.beside import in_memory, places
from tffeed.feeders.recipe import Recipe
from tffeed.sources.base import ChunkedSource
from tffeed.sources.column import Column, concat
from tffeed.sources.leaves import to_column
from tffeed.structure import Array
from tffeed.tables.base import EncodedTable


def codes(recipe: Recipe, values: Any, option: str) -> Array:
    """A code from 0 for each item, from a column's name or from one value per item."""
    view = recipe.view
    if isinstance(values, str | int):
        column = _named_column(recipe, values, option).take(view.first_rows())
    else:
        column = to_column(in_memory(values))
        column = column.take(places(recipe, values, len(column), option))
    column = column.rectangular()
    if column.values.shape not in ((len(view),), (len(view), 1)) or column.kind == "mixed":
        raise DataError(
            f"{option} needs one number, text or time for each of the {len(view)} rows, but has "
            f"{'mixed values' if column.kind == 'mixed' else column.values.shape}."
        )
    column = column.reshaped((len(view),))
    if (gaps := column.gaps()).any():
        row = view.first_rows()[gaps.argmax()]
        raise DataError(f"{option} has a missing value in row {row}. Fill it, or drop the row.")
    return factorize(column)


def factorize(column: Column) -> Array:
    """Codes from 0 in order of first appearance, so they do not depend on the data's back end."""
    import pandas as pd

    values = column.values
    if column.words is not None:
        values = column.words.dictionary_encode().indices.to_numpy()[values]
    codes, distinct = pd.factorize(values.astype(values.dtype.newbyteorder("="), copy=False))
    small: Array = codes.astype(np.min_scalar_type(-len(distinct) - 1))  # These sort by radix.
    return small


def _named_column(recipe: Recipe, name: Any, option: str) -> Column:
    source = recipe.data.source
    if isinstance(source, EncodedTable):
        return _cached_column(source, name, option)
    address = find_one(addresses_of(source.layout, "x"), name, option)
    recipe.data.check_unchanged(address)
    if not isinstance(source, ChunkedSource):
        return source.sample([address], ())[address]
    chunks = source.scan(address, Column.compact)
    joined = concat(chunks)
    if any(chunk.missing is not None for chunk in chunks):
        joined.missing = np.concatenate([chunk.gaps() for chunk in chunks])
    return joined


def _cached_column(table: EncodedTable, name: Any, option: str) -> Column:
    for path, field in table.fields.items():
        if str(name) in (field.columns or map(str, field.keys[:1])):
            column, at = table.columns[path], field.columns.index(str(name)) if field.columns else 0
            if field.fills[at] is not None or (is_float(field.numpy_dtype) and not field.exact[at]):
                break  # Filling or rounding may have merged its values.
            return Column(column.values[:, at]) if field.columns else column
    raise DataError(
        f"{option} names {name!r}, which the cache does not hold unchanged. Pass the values."
    )
