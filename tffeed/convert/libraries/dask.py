"""The columns of dask's frames. `stores/dask` computes their rows."""

from collections.abc import Mapping
from typing import Any

from tffeed.convert.libraries.base import Adapter
from tffeed.convert.libraries.pandas import Frame as PandasFrame


class Frame(Adapter):
    module, classes = "dask.dataframe", ("DataFrame",)

    def labels(self, leaf: Any) -> list[Any]:
        return list(leaf.columns)

    def structs(self, frame: Any) -> Mapping[Any, Any]:
        from dask.dataframe.dispatch import make_meta

        return PandasFrame().structs(make_meta(frame))


ADAPTERS = [Frame()]
