"""The frame that `latest` is given: what is known of the steps after each last window."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tffeed.convert.leaves import check_aligned, layout_of, read_columns
from tffeed.convert.records import addressable
from tffeed.core.column import Column
from tffeed.core.errors import DataError, listing
from tffeed.core.keys import Array, KeyPath, flatten
from tffeed.derive.beside import checked_values, in_memory
from tffeed.derive.windows.timeline import ordered, times_of
from tffeed.encode.encoder import Encoder
from tffeed.encode.fields.binding import Binding, addresses_of, find
from tffeed.order.clock import Times
from tffeed.order.series import Series
from tffeed.order.views import Window
from tffeed.run.recipe import Recipe
from tffeed.run.windowing import Windowing


class Coming:
    """The frame of the coming steps. Rows of other groups and times are passed over."""

    def __init__(self, frame: Any, window: Window, asked: Windowing, groups: Array) -> None:
        self._leaves = addressable(flatten(in_memory(frame), ("future",)))
        self._window, self._asked, self._groups = window, asked, groups
        self._n_rows = check_aligned(self._leaves)
        self._addresses = addresses_of(layout_of(self._leaves), "future")

    def encoded(self, recipe: Recipe) -> dict[KeyPath, Column]:
        sources = {at: own for at, own in recipe.sources.items() if own.steps == "future"}
        bindings = {
            path: Binding(
                tuple(map(self._find, own.field.names)),
                bool(own.field.columns and not own.field.sources),
            )
            for path, own in sources.items()
        }
        schema = replace(recipe.store.schema, fields=tuple(own.field for own in sources.values()))
        encoder, paths, rows = Encoder(schema, bindings), list(sources), self._rows()
        raw = read_columns(self._leaves, encoder.addresses(paths))
        raw = {at: column.take(rows.ravel()) for at, column in raw.items()}
        return {
            path: column.reshaped(rows.shape + column.values.shape[1:])
            for path, column in encoder.encode(paths, raw, rows.ravel()).items()
        }

    def _rows(self) -> Array:
        """For each group, the frame's row for each coming step."""
        window, owners = self._window, self._owners()
        if window.times is None:
            return self._first_steps(self._series(owners, owners >= 0, None))
        times = self._column(self._asked.time, "time")
        coming = times_of(times, range(self._n_rows), "future's time")
        last = window.times.take(window.series.rows_at(window.series.edges[self._groups + 1] - 1))
        _check_comparable(coming, last)
        series = self._series(owners, (owners >= 0) & (coming.values > last.values[owners]), last)
        rows = self._first_steps(ordered(series, coming, None).series)
        if step := self._asked.step:
            for before, after in pairwise([last, *map(coming.take, rows.T)]):
                if not (follows := step.follows(before, after)).all():
                    at = int(follows.argmin())
                    raise DataError(
                        f"future lacks a step{window.of_group(self._groups[at])}: {after.show(at)} "
                        f"comes after {before.show(at)}, and the step is {step}."
                    )
        return rows

    def _series(self, owners: Array, wanted: Array, last: Times | None) -> Series:
        """The wanted rows by group. Without times, nothing tells which of too many are meant."""
        window, counts = self._window, np.bincount(owners[wanted], minlength=len(self._groups))
        if (wrong := counts < window.ahead if last else counts != window.ahead).any():
            at = int(wrong.argmax())
            raise DataError(
                f"future needs {window.ahead} rows for the coming steps"
                f"{window.of_group(self._groups[at])}{f' after {last.show(at)}' if last else ''}, "
                f"but has {counts[at]}."
            )
        series = Series.of(owners[wanted])
        return replace(series, rows=np.flatnonzero(wanted)[series.rows])

    def _first_steps(self, series: Series) -> Array:
        return series.rows_at(np.add.outer(series.edges[:-1], np.arange(self._window.ahead)))

    def _owners(self) -> Array:
        """Each row's place among the groups, or -1."""
        import pandas as pd

        if (names := self._window.names) is None:
            return np.zeros(self._n_rows, np.int64)
        given = self._column(self._asked.groups, "groups").array()
        return np.asarray(pd.Index(names[self._groups]).get_indexer(given))

    def _column(self, given: Any, option: str) -> Column:
        name = given if isinstance(given, str | int) else getattr(given, "name", None)
        if name is None:
            raise ValueError(
                f"future is matched by column name, but windows() got {option} as an array. "
                "Pass a column's name, or a series that has one."
            )
        [column] = read_columns(self._leaves, [self._find(name)]).values()
        return checked_values(column, range(self._n_rows), f"future's {option}")

    def _find(self, name: Any) -> KeyPath:
        if not (found := find(self._addresses, name)):
            has = listing([address[-1] for address in self._addresses if address[1:]])
            raise DataError(f"future lacks the column {name!r}. It has {has or 'no names'}.")
        return found[0]


def _check_comparable(times: Times, known: Times) -> None:
    if times.kind != known.kind:
        raise DataError(f"future's time holds {times.kind}, but the data's holds {known.kind}.")
    if not (times.zone or times.wall is not None) and (known.local() != known.values).any():
        raise DataError("The data's times have a zone, and those of future have none. Add it.")
