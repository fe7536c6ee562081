"""The frozen description of the data: what `feeder.encoding` and a cache store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tffeed.core.keys import Address, KeyPath
from tffeed.encode import codecs
from tffeed.encode.codecs import Codec, labels_of
from tffeed.encode.codecs.prepared import Prepared

VERSION = 2


@dataclass(frozen=True)
class Schema:
    fields: tuple[Codec, ...]
    one_hot: bool
    picks: tuple[tuple[KeyPath, Address], ...] = ()  # The columns that `read` was given, by path.
    unfed: tuple[Address, ...] = ()  # The first data's other columns, which a record may have too.
    read: tuple[str, ...] = ()  # The roles that `read` made from rows of the same kind.

    def of_role(self, *roles: str) -> tuple[Codec, ...]:
        return tuple(field for field in self.fields if field.path[0] in roles)

    @property
    def targets(self) -> dict[KeyPath, Address]:
        """The column of x that each label was taken from, if it was."""
        return {label.path: label.origin for label in labels_of(self.fields) if label.origin}

    def to_json(self) -> dict[str, Any]:
        described = [field.to_json() for field in self.fields]
        stored = {"version": VERSION, "one_hot": self.one_hot, "fields": described}
        if any(field.must_learn or isinstance(field, Prepared) for field in self.fields):
            stored["unfed"] = list(map(list, self.unfed))
        picks = [[list(path), list(address)] for path, address in self.picks]
        of_read = {"picks": picks, "read": list(self.read)}
        return stored | {key: value for key, value in of_read.items() if value}

    @classmethod
    def from_json(cls, encoding: Mapping[str, Any]) -> "Schema":
        try:
            if (version := encoding["version"]) <= VERSION:
                return cls(
                    tuple(map(codecs.from_json, encoding["fields"])),
                    encoding["one_hot"],
                    tuple((tuple(path), tuple(at)) for path, at in encoding.get("picks", ())),
                    tuple(map(tuple, encoding.get("unfed", ()))),
                    tuple(encoding.get("read", ())),
                )
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(
                "encoding must be the dict that a feeder's `encoding` gave (read JSON text with "
                f"json.loads first). Reading it failed with {error!r}."
            ) from None
        raise ValueError(
            f"The encoding has version {version}, and this tffeed reads up to version {VERSION}. "
            "Upgrade tffeed."
        )
