"""Columns from Arrow arrays. Polars and pandas's extension types come through here too."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from tffeed.convert.cells import from_cells
from tffeed.convert.text import from_text, single
from tffeed.core.column import Column, decoded, nest

_LISTS = (
    pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
)


def from_arrow(array: Any) -> Column:
    kind = array.type
    if not types.is_nested(kind) and str(kind).removesuffix("_view").endswith(("string", "binary")):
        return from_text(array)
    if (wider := _joinable(array)) is not None:
        return from_arrow(wider)
    array = single(array)
    if array.null_count == len(array) > 0 and not types.is_primitive(kind):
        return _absent(array)
    if isinstance(kind, pa.FixedShapeTensorType):
        column = from_arrow(array.storage).reshaped((len(array), *kind.shape))
        axes = [0, *(axis + 1 for axis in kind.permutation or range(len(kind.shape)))]
        missing = None if column.missing is None else column.missing.transpose(axes)
        return Column(column.values.transpose(axes), missing)
    if types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return from_arrow(pc.run_end_decode(array))
    if types.is_dictionary(kind):
        codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        categories = array.dictionary.drop_null().to_pylist()
        if not kind.ordered:  # Its order is only that of first appearance.
            categories.sort()
        return decoded(codes, from_arrow(array.dictionary), categories)
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if isinstance(kind, _LISTS):
        items = from_arrow(array.flatten()).rectangular()
        if items.offsets is None and not types.is_map(kind):
            import pyarrow.compute as pc

            lengths = pc.list_value_length(array).fill_null(0).to_numpy()
            return nest(items, lengths, np.zeros(len(array), bool) if missing is None else missing)
    if types.is_boolean(kind):
        return Column(array.fill_null(False).to_numpy(zero_copy_only=False), missing)
    if types.is_date(kind):
        array = array.cast(pa.timestamp("ms"))
    elif types.is_time(kind):
        array = array.cast(pa.time64("ns")).view(pa.duration("ns"))
    if (dtype := _numpy_dtype(array.type)) is None:
        return from_cells(array.to_pylist())
    # Straight from the buffer: to_numpy would copy, and turn ints with gaps into floats.
    values = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))
    return Column(values[array.offset :], missing, zone=getattr(array.type, "tz", None))


def _absent(array: Any) -> Column:
    """Rows that are all null. Lists still show the type of their items."""
    n = len(array)
    if isinstance(array.type, _LISTS) and not types.is_nested(array.type.value_type):
        items = from_arrow(pa.nulls(n, array.type.value_type))
        return Column(items.values, np.ones(n, bool), items.words, np.arange(n + 1))
    return Column(np.full(n, np.nan))


def _joinable(array: Any) -> Any:
    """Chunks in a type that can hold them all together, or None if theirs does."""
    kind = array.type
    if getattr(array, "num_chunks", 1) < 2:
        return None
    if types.is_dictionary(kind):
        if any(chunk.dictionary.null_count for chunk in array.chunks):
            return array.cast(kind.value_type)
        wider = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
        return None if kind == wider else array.cast(wider)
    return array.cast(pa.large_list(kind.value_type)) if types.is_list(kind) else None


def _numpy_dtype(kind: Any) -> Any:
    if types.is_timestamp(kind):
        return f"datetime64[{kind.unit}]"  # Arrow stores UTC, whatever the zone.
    if types.is_duration(kind):
        return f"timedelta64[{kind.unit}]"
    return kind.to_pandas_dtype() if types.is_integer(kind) or types.is_floating(kind) else None
