"""What tffeed's own readers can do that a plain `read` function cannot."""

from abc import ABC, abstractmethod
from typing import Any, Self


class Reader(ABC):
    """A `read` that is thread-safe and releases the GIL, so it runs on every core."""

    def __call__(self, value: Any) -> Any:
        return self.read(value, {})

    @abstractmethod
    def read(self, value: Any, notes: dict[str, Any]) -> Any:
        """All readers of one row share `notes`. Those of x run before those of y."""

    def with_ignore_label(self, ignore_label: Any) -> Self:
        """The reader to use in a feeder. It gets None if it reads x, or if no label is ignored."""
        return self
