"""Single values from the options (fill, pad_value, ignore_label, classes), as plain Python."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from tffeed.convert.cells import cell_kind, from_cells, is_null
from tffeed.core.column import TIMES
from tffeed.encode.columns.casts import nanoseconds
from tffeed.encode.columns.checks import Mend, check
from tffeed.encode.columns.dtypes import Dtype, is_float
from tffeed.encode.columns.faults import Refusal


def plain_scalar(value: Any) -> Any:
    """JSON-safe and comparable: NumPy scalars unwrapped, and every kind of null as NaN."""
    if value is not None and is_null(value):
        return math.nan
    if isinstance(value, Decimal):
        return float(value)
    is_wrapped = isinstance(value, np.generic) and cell_kind(value) not in TIMES
    return value.item() if is_wrapped else value


def fitted(value: Any, kind: str, dtype: Dtype) -> Any:
    """`value` as it is encoded in a column of that kind and dtype, or None if it cannot be."""
    value = plain_scalar(value)
    own = cell_kind(value)
    if own == kind and kind in TIMES:
        value = int(nanoseconds(from_cells([value]).values)[0])
    elif own != ("text" if kind == "text" else "number"):
        return None
    if own == "text":
        return value
    if is_null(value):
        return value if is_float(dtype) else None
    try:
        check(from_cells([value]), dtype, None, (False,), Mend(), (-math.inf, math.inf))
    except Refusal:
        return None
    return float(value) if is_float(dtype) else int(value)
