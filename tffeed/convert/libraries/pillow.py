"""PIL images are arrays of their stored pixels, which for a palette image are its indexes."""

from typing import Any

import numpy as np

from tffeed.convert.libraries.base import Adapter


class Image(Adapter):
    module, classes, cell_kind = "PIL.Image", ("Image",), "list"

    def cell(self, value: Any) -> Any:
        return np.asarray(value.convert("L") if value.mode == "1" else value)


ADAPTERS = [Image()]
