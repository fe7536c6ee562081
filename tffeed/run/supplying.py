"""How one supply draws on another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tffeed.core.keys import KeyPath
from tffeed.core.lazy import lazy
from tffeed.run.blocks import Supply
from tffeed.run.request import Request

MakeSupply = Callable[[Request], Supply]


@dataclass(frozen=True, eq=False)
class InnerRequest(Request):
    """Some fields, which are only supplied. The request that it serves finishes them."""

    only: Sequence[KeyPath] = ()

    def __post_init__(self) -> None:
        """That request has been checked."""

    @lazy
    def paths(self) -> Sequence[KeyPath]:
        return self.only
