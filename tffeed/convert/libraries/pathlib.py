"""Paths are text."""

from typing import Any

from tffeed.convert.libraries.base import Adapter


class Path(Adapter):
    module, classes, cell_kind = "pathlib", ("PurePath",), "text"

    def cell(self, value: Any) -> str:
        return str(value)


ADAPTERS = [Path()]
