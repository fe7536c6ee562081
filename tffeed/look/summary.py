"""What `repr` and a notebook show of a feeder."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tffeed.encode.outputs import Slot
from tffeed.encode.schema import Field
from tffeed.errors import listing
from tffeed.look.table import as_html, as_text
from tffeed.sources.column import TIMES
from tffeed.structure import Path, describe

_HEADER = ("key", "shape", "dtype", "holds")


class Summary(NamedTuple):
    name: str
    facts: Sequence[str]
    slots: Sequence[Slot]
    fields: Mapping[Path, Field]

    def text(self) -> str:
        return as_text(self._title(), _HEADER, self._rows())

    def html(self) -> str:
        return as_html(self._title(), _HEADER, self._rows())

    def _title(self) -> str:
        return f"{self.name}: {', '.join(self.facts)}"

    def _rows(self) -> list[list[str]]:
        return [
            [
                describe(slot.path),
                str((None, *slot.shape)),
                "string" if slot.dtype.hasobject else slot.dtype.name,
                _holds(self.fields.get(slot.path)),
            ]
            for slot in self.slots
        ]


def _holds(field: Field | None) -> str:
    if field and field.n_classes:
        values = listing(field.classes, 6) if field.classes else f"0..{field.n_classes - 1}"
        return f"{field.n_classes:,} classes: {values}"
    if field and field.columns:
        return f"columns {listing(field.columns, 6)}"
    return "nanoseconds" if field and field.kind in TIMES else ""
