"""How a column is to be prepared. A rule holds no state: what is learnt goes in the encoding."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from tffeed.core.arguments import choice, whole


@dataclass(frozen=True)
class Number:
    """Fill a column's gaps, then scale it. If it had gaps when learnt, a 0/1 column marks them.

    Args:
        scale: "standard", "minmax", "log" (signed log1p, then standard) or None.
        impute: What fills a gap: "median", "mean" or a number. None refuses gaps.
    """

    __module__ = "tffeed.prepare"

    scale: Literal["standard", "minmax", "log"] | None = "standard"
    impute: Literal["median", "mean"] | float | None = "median"

    def __post_init__(self) -> None:
        if self.scale is not None:
            choice("scale, if not None,", self.scale, ["standard", "minmax", "log"])
        if isinstance(self.impute, Real) and math.isfinite(self.impute):
            object.__setattr__(self, "impute", float(self.impute))
        elif self.impute is not None:
            choice("impute, if not a finite number or None,", self.impute, ["median", "mean"])


@dataclass(frozen=True)
class Category:
    """Give each value an id. Gaps share one id, and unseen or rare values another.

    Args:
        min_count: A value that occurs less often is rare.
        max_size: The most values that get an id of their own. The most frequent do.
    """

    __module__ = "tffeed.prepare"

    min_count: int = 1
    max_size: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "min_count", whole("min_count", self.min_count, 1))
        if self.max_size is not None:
            object.__setattr__(self, "max_size", whole("max_size", self.max_size, 1))


@dataclass(frozen=True)
class Date:
    """Seven numbers: the sine and cosine of the time of day, week and year, and the scaled time.

    Times are taken in UTC, and text is parsed as ISO 8601. A gap gives seven zeros.
    """

    __module__ = "tffeed.prepare"


ColumnRule = Number | Category | Date
RULES: dict[str, type[ColumnRule]] = {"Number": Number, "Category": Category, "Date": Date}
Prepare = Literal["auto"] | ColumnRule | Mapping[Any, Literal["auto"] | ColumnRule | None] | None


AS_IT_IS = "as it is"  # None in a dict of rules, where a key that is left out means "auto".


def check_rules(name: str, value: Any) -> Any:
    for rule in value.values() if isinstance(value, Mapping) else [value]:
        if isinstance(rule, ColumnRule | None) or (isinstance(rule, str) and rule == "auto"):
            continue
        if isinstance(rule, type) and rule in RULES.values():
            raise TypeError(f"{name} takes a rule, not its class. Write {rule.__name__}().")
        raise (ValueError if isinstance(rule, str) else TypeError)(
            f'{name} takes "auto", or Number(), Category() or Date() from tffeed.prepare, alone '
            f"or in a dict by column, not {rule!r}."
        )
    if isinstance(value, Mapping):
        return {key: rule or AS_IT_IS for key, rule in value.items()}
    return value
