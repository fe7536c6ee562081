"""Each group's last window, with what is known of the steps after it: what a forecast needs."""

from dataclasses import replace
from typing import Any

import numpy as np

from tffeed.convert.leaves import check_aligned, layout_of, read_columns
from tffeed.convert.records import addressable
from tffeed.core.column import Column
from tffeed.core.errors import DataError, listing
from tffeed.core.keys import Array, KeyPath, flatten
from tffeed.core.options import Options
from tffeed.core.rows import Rows, join
from tffeed.derive.beside import checked_values, in_memory
from tffeed.derive.construct import handed_down
from tffeed.derive.timeline import ordered, times_of
from tffeed.derive.windows import warn_of_short_groups
from tffeed.encode.encoder import Encoder
from tffeed.encode.fields.binding import Binding, addresses_of, find
from tffeed.order.clock import Times
from tffeed.order.series import Series
from tffeed.order.views import View, Window
from tffeed.run.recipe import Recipe
from tffeed.run.scan import scan
from tffeed.run.windowing import Windowing
from tffeed.stores.encoded import EncodedStore


def latest(recipe: Recipe, future: Any) -> Recipe:
    window, asked = recipe.window, recipe.windowing
    if window is None or asked is None:
        raise ValueError(
            "latest() gives the last window of each series. Call it on the result of windows(), "
            "before any cache()."
        )
    if future is None and asked.future:
        raise ValueError(
            f"These windows show {listing(asked.future)} for {window.ahead} steps ahead. Pass "
            "latest() a frame that holds them for the coming steps."
        )
    if future is not None and not asked.future:
        raise ValueError("These windows have no future columns. Name them in windows(future=).")
    groups = _long_enough(window)
    starts = window.series.edges[groups + 1] - window.length
    _refuse_gaps(window, asked, groups, starts)
    last = replace(recipe, part=View(starts, replace(window, horizon=None, ahead=0)))
    past = [path for path, source in recipe.sources.items() if source.steps == "past"]
    columns, positions = join(list(scan(last, past, "Reading windows")))
    if future is not None:
        columns = columns | _Coming(future, window, asked, groups).encoded(recipe)
    store = EncodedStore(recipe.schema_of_rows, Rows(columns, positions))
    store.spacing, store.inherits = "overlapping", True
    options = Options.parse(handed_down(recipe, Options) | {"x": store})
    return Recipe(store, options, shard=recipe.shard)


def _long_enough(window: Window) -> Array:
    sizes = np.diff(window.series.edges)
    groups = np.arange(len(sizes)) if window.own_groups is None else window.own_groups
    short = sizes[groups] < window.length
    warn_of_short_groups(window, groups[short], window.length, depth=3)
    long: Array = groups[~short]
    return long


def _refuse_gaps(window: Window, asked: Windowing, groups: Array, starts: Array) -> None:
    if window.times is None or asked.step is None:
        return
    rows = window.rows(starts, "past")
    before, after = (window.times.take(own.ravel()) for own in (rows[:, :-1], rows[:, 1:]))
    if len(gaps := np.flatnonzero(~asked.step.follows(before, after))):
        at = int(gaps[0])
        raise DataError(
            f"The last window{_of(window, groups[at // (window.length - 1)])} crosses a gap: "
            f"{after.show(at)} comes after {before.show(at)}, and the step is {asked.step}. "
            "Fill the gap, or leave such series out with subset() before windows()."
        )


def _of(window: Window, group: int) -> str:
    return "" if window.names is None else f" of {window.name_of(group)!r}"


class _Coming:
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
        window, asked, owners = self._window, self._asked, self._owners()
        wanted, times, last = owners >= 0, None, None
        if window.times is not None:
            times = times_of(self._column(asked.time, "time"), range(self._n_rows), "future's time")
            last = window.times.take(
                window.series.rows_at(window.series.edges[self._groups + 1] - 1)
            )
            _check_comparable(times, last)
            wanted &= times.values > last.values[owners]
        counts = np.bincount(owners[wanted], minlength=len(self._groups))
        # Without times, nothing tells which of too many rows are meant.
        if (wrong := counts < window.ahead if times else counts != window.ahead).any():
            at = int(wrong.argmax())
            raise DataError(
                f"future needs {window.ahead} rows for the coming steps"
                f"{_of(window, self._groups[at])}{f' after {last.show(at)}' if last else ''}, "
                f"but has {counts[at]}."
            )
        series = Series.of(owners[wanted])
        series = replace(series, rows=np.flatnonzero(wanted)[series.rows])
        series = ordered(series, times, None) if times else series
        rows = series.rows_at(np.add.outer(series.edges[:-1], np.arange(window.ahead)))
        if times and last and asked.step:
            for coming in map(times.take, rows.T):
                if not (follows := asked.step.follows(last, coming)).all():
                    at = int(follows.argmin())
                    raise DataError(
                        f"future lacks a step{_of(window, self._groups[at])}: {coming.show(at)} "
                        f"comes after {last.show(at)}, and the step is {asked.step}."
                    )
                last = coming
        return rows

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
