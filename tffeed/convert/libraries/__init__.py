"""The one place that tells libraries apart. They are recognised, never imported."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from tffeed.convert.libraries.base import Adapter

# The file for each package. It is loaded when one of that package's classes is first met.
LIBRARIES = {
    "dask": f"{__name__}.dask",
    "numpy": f"{__name__}.numpy",
    "pandas": f"{__name__}.pandas",
    "pathlib": f"{__name__}.pathlib",
    "PIL": f"{__name__}.pillow",
    "polars": f"{__name__}.polars",
    "pyarrow": f"{__name__}.pyarrow",
    "scipy": f"{__name__}.scipy",
    "tensorflow": f"{__name__}.tensorflow",
    "torch": f"{__name__}.torch",
    "xarray": f"{__name__}.xarray",
}

UNKNOWN = Adapter()


@lru_cache(maxsize=256)
def adapter_for(cls: Any) -> Adapter:
    for base in cls.__mro__:
        if file := LIBRARIES.get(base.__module__.partition(".")[0]):
            adapters: list[Adapter] = resolve_name(f"{file}:ADAPTERS")
            if found := next((own for own in adapters if own.recognises(cls)), None):
                return found
    return UNKNOWN


def adapter_of(value: Any) -> Adapter:
    cls: Any = type(value)
    return adapter_for(cls)
