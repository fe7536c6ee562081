"""How tffeed reports bad data."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import NamedTuple


class DataError(ValueError):
    """The data cannot be fed as it is. The message says where, why and how to mend it."""

    __module__ = "tffeed"

    faults: tuple["Fault", ...] = ()


class Fault(NamedTuple):
    """One thing that is wrong with some rows of one column."""

    where: str
    problem: str
    fix: str
    n_rows: int
    row: int
    value: str

    def __str__(self) -> str:
        rows = f"{self.n_rows:,} rows, first in row" if self.n_rows > 1 else "1 row, in row"
        return f"{self.where} has {self.problem} in {rows} {self.row}: {self.value}. {self.fix}"


def report(faults: Iterable[Fault]) -> DataError:
    """One error for all faults, with those of the same kind in the same column added up."""
    merged: dict[tuple[str, str], Fault] = {}
    for fault in faults:
        key = fault.where, fault.problem
        if first := merged.get(key):
            fault = first._replace(n_rows=first.n_rows + fault.n_rows)
        merged[key] = fault
    lines = [str(fault) for fault in merged.values()]
    error = DataError("\n- ".join(["The data has these faults:", *lines] if lines[1:] else lines))
    error.faults = tuple(merged.values())
    return error


def warn(message: str) -> None:
    """A warning that points at the user's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    inside = takewhile(lambda module: module.startswith("tffeed."), modules)
    warnings.warn(message, stacklevel=1 + len(list(inside)))


def listing(values: Iterable[object], limit: int = 12) -> str:
    """The first few values, for a message."""
    values = list(values)
    rest = f", ... ({len(values):,} in all)" if len(values) > limit else ""
    return ", ".join(map(repr, values[:limit])) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a mistyped name."""
    known = list(dict.fromkeys(known))
    if close := get_close_matches(name, known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from {listing(known, 30)}." if known else "There are none to choose from."
