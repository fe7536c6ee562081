"""Options that take one value for everything, or a dict by key."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from tffeed.core.errors import suggestion
from tffeed.core.keys import KeyPath
from tffeed.core.options import is_set


class Keyed:
    def __init__(
        self, name: str, value: Any, keys: Iterable[KeyPath], owner: str, unfed: Container[str] = ()
    ) -> None:
        """`keys` holds, for each thing that the option could apply to, its names, then its role.

        It may also name the columns in `unfed`, to no effect.
        """
        value = value.to_dict() if hasattr(value, "to_dict") else value  # frame.median(), say.
        self.by_key = isinstance(value, Mapping)
        self._value = {str(key): item for key, item in value.items()} if self.by_key else value
        keys = list(keys)
        self.is_shared = not self.by_key and len(keys) > 1  # One value for several things.
        known = dict.fromkeys(str(key) for own in keys for key in own)
        self._names = {str(key) for own in keys for key in own[:-1]}
        if is_set(value) and not known:
            raise ValueError(f"{name} needs labels. Pass y or target.")
        for key in self._value if self.by_key else ():
            if key not in known and key not in unfed:
                raise ValueError(
                    f"{name} has the key {key!r}, which {owner} does not have. "
                    + suggestion(key, known)
                )

    def get(self, keys: KeyPath) -> Any:
        """The value for the first of these names that has one."""
        if not self.by_key:
            return self._value
        if keys[-1] in self._names:  # A column called "x" or "y" is meant, not that whole side.
            keys = keys[:-1]
        return next((self._value[str(key)] for key in keys if str(key) in self._value), None)
