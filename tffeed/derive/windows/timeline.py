"""Read the times of a feeder's rows, and put the rows in their order."""

from typing import Any

import numpy as np

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.derive.beside import one_per_item
from tffeed.encode.columns import parsing
from tffeed.encode.columns.faults import show
from tffeed.order.clock import Times
from tffeed.order.segments import Items, as_positions
from tffeed.order.series import Series, Timeline
from tffeed.run.recipe import Recipe


def times_of(column: Column, rows: Items, name: str) -> Times:
    """Dates, ISO 8601 text, durations or numbers. `rows` says where each stands, for errors."""
    if column.kind == "text":
        column = column.compact()
        utc, wall = parsing.times(column.words), parsing.wall_times(column.words)
        same = np.array_equal(utc, wall, equal_nan=True)
        times = Times(utc[column.values], None, None if same else wall[column.values])
        if (wrong := np.isnat(times.values)).any():
            at = wrong.argmax()
            raise DataError(
                f"{name} holds {show(column.words[column.values[at]].as_py())} in row {rows[at]}, "
                "which is no ISO 8601 date. Convert the column with pandas.to_datetime."
            )
        return times
    values = column.values
    if values.dtype.kind not in "Mmiuf" or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise DataError(f"{name} needs dates, durations or finite numbers.")
    if column.kind == "time" and np.datetime_data(values.dtype)[0] in "YMWDhm":
        values = values.astype("M8[s]")  # Months have no fixed length to subtract.
    return Times(values.astype(values.dtype.newbyteorder("="), copy=False), column.zone)


def times_by_row(recipe: Recipe, time: Any) -> Times:
    """The times of a recipe's rows, laid out like its whole store."""
    rows, n_rows = recipe.view.starts, recipe.store.n_rows or 0
    times = times_of(one_per_item(recipe, time, "time"), rows, "time")
    if len(rows) == n_rows and isinstance(rows, range):
        return times
    source = np.zeros(n_rows, np.int64)
    source[as_positions(rows)] = np.arange(len(rows))
    return times.take(source)


def ordered(series: Series, times: Times, positions: Array | None) -> Timeline:
    timeline = Timeline.of(series, times)
    for places, before, after in timeline.neighbours():
        if (same := before.values == after.values).any():
            at = int(same.argmax())
            rows = np.sort(timeline.series.rows_at(places[at] + np.array([-1, 0])))
            first, second = rows if positions is None else positions[rows]
            raise DataError(
                f"Rows {first} and {second} are both at {after.show(at)}. Drop or merge one of "
                "them, or pass groups if they belong to different series. If a clock change "
                "repeats that hour, give the times their zone."
            )
    return timeline
