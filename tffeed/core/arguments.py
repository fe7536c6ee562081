"""Checks of single arguments. Each gives the value back in its plain form."""

import math
import secrets
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from tffeed.core.errors import listing

RandomState = int | np.random.RandomState | np.random.Generator | None


def whole(name: str, value: Any, least: int, most: int | None = None) -> int:
    """`value` as an int, checked against its limits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an int, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {int(value):,}.")
    return int(value)


def split_fractions(fractions: Sequence[float]) -> Sequence[float]:
    numbers = all(isinstance(each, int | float | np.floating) and each > 0 for each in fractions)
    if len(fractions) < 2 or not numbers or not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise ValueError(
            f"split takes two or more positive fractions that add up to 1, not {fractions}."
        )
    return fractions


def choice(name: str, value: Any, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {listing(allowed)}, not {value!r}.")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be a function or a dict of them, not {value!r}.")
    return value


def rows_in(name: str, size: Any, row_bytes: int = 1) -> int:
    """A number of rows, or as many as fit in a size such as "256MiB"."""
    if not isinstance(size, str):
        return whole(name, size, 1)
    from dask.utils import parse_bytes

    with suppress(ValueError):
        if size.strip().lower().endswith("b") and (total := parse_bytes(size)) > 0:
            return max(1, int(total) // row_bytes)
    raise ValueError(f'{name} must be a number of rows or a size such as "256MiB", not {size!r}.')


class DrawnSeed(int):
    """Stands for `random_state=None`, so no other process has it."""


def draw_seed(random_state: RandomState) -> int:
    if random_state is None:
        return DrawnSeed(secrets.randbits(63))
    if isinstance(random_state, DrawnSeed):
        return random_state
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8))
    return whole("random_state", random_state, 0)


def require_shared(seed: int) -> None:
    if isinstance(seed, DrawnSeed):
        raise ValueError(
            "With random_state=None each worker would put the rows in an order of its own, so some "
            "would be used twice and others never. Give all workers the same number as "
            "random_state."
        )
