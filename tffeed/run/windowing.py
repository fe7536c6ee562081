"""How a recipe's windows were asked for, and which of the store's fields each of theirs shows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tffeed.core.column import Column
from tffeed.core.errors import listing
from tffeed.core.keys import KeyPath
from tffeed.encode.codecs import Codec, labels_of
from tffeed.order.clock import Step
from tffeed.order.views import Steps


@dataclass(frozen=True, eq=False)
class Windowing:
    """The arguments of `windows`, kept to cut other data in the same way."""

    length: int
    horizon: int | tuple[int, ...]
    stride: int
    groups: Any
    time: Any
    step: Step | None  # From `freq`, or learnt from the first data.
    future: tuple[str, ...]


class Source(NamedTuple):
    """Where a field of a window comes from."""

    path: KeyPath  # In the store.
    steps: Steps
    field: Codec  # Of one step.
    picks: tuple[int, ...] | None = None  # The positions of the last axis, if not all.

    def picked(self, column: Column) -> Column:
        return column if self.picks is None else Column(column.values.take(self.picks, axis=-1))


def sources_of(fields: Mapping[KeyPath, Codec], future: tuple[str, ...]) -> dict[KeyPath, Source]:
    sources = {
        path: Source(path, "past" if path[0] == "x" else "labels", field)
        for path, field in fields.items()
    }
    if not future:
        return sources
    inputs = {path: field for path, field in fields.items() if path[0] == "x"}
    _check_future(future, fields, inputs)
    split = {_under("past", path): sources.pop(path) for path in inputs}
    for path, field in inputs.items():
        if names := [name for name in future if name in field.names]:
            split[_under("future", path)] = Source(path, "future", *field.narrowed(names))
    return {
        path: source._replace(field=replace(source.field, path=path))
        for path, source in (split | sources).items()
    }


def _under(key: str, path: KeyPath) -> KeyPath:
    return (path[0], key, *path[1:])


def _check_future(
    future: tuple[str, ...], fields: Mapping[KeyPath, Codec], inputs: Mapping[KeyPath, Codec]
) -> None:
    fed = [name for field in inputs.values() for name in field.names]
    targets = [str(label.origin[-1]) for label in labels_of(fields.values()) if label.origin]
    for name in future:
        if name in targets:
            raise ValueError(
                f"future names the target {name!r}, which would show the model its labels. "
                "Leave it out."
            )
        if name not in fed:
            fix = f"Those fed are {listing(fed)}; add it to columns." if fed else "Pass a frame."
            raise ValueError(f"future names {name!r}, which is no column or key of x. {fix}")
