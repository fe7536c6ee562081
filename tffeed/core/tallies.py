"""The distinct values of a column: how often each occurs, and a code for each."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from tffeed.core.column import Column
from tffeed.core.keys import Array


def count_values(column: Column) -> Counter[Any]:
    """The occurrences of each value that is present. Cells of mixed types are left to encode."""
    if column.kind == "mixed":
        return Counter(cell for cell in column.values.ravel() if isinstance(cell, str | bytes))
    values, counts = np.unique(column.dense().values[~column.gaps()], return_counts=True)
    found = values.tolist() if column.words is None else column.words.take(values).to_pylist()
    return added_up(zip(found, counts.tolist(), strict=True))


def added_up(counts: Iterable[tuple[Any, int]]) -> Counter[Any]:
    """Pairs of a value and a count, in which a value may come several times."""
    total: Counter[Any] = Counter()
    for value, count in counts:
        total[value] += count
    return total


def factorize(column: Column) -> Array:
    """Codes from 0 in order of first appearance, so they do not depend on the data's back end."""
    import pandas as pd

    values = column.values
    if column.words is not None:
        values = column.words.dictionary_encode().indices.to_numpy()[values]
    codes, distinct = pd.factorize(values.astype(values.dtype.newbyteorder("="), copy=False))
    small: Array = codes.astype(np.min_scalar_type(-len(distinct) - 1))  # These sort by radix.
    return small
