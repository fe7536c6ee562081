"""Structured arrays are frames, whose columns may have fields in turn."""

from typing import Any

from tffeed.convert.libraries.base import Adapter


class Array(Adapter):
    module, classes = "numpy", ("ndarray",)

    def structs(self, frame: Any) -> dict[Any, Any]:
        return {name: frame[name] for name in frame.dtype.names}


ADAPTERS = [Array()]
