"""Other libraries' objects, as cells and as whole arrays."""

from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tffeed import DataFeeder, StreamingDataFeeder, make_feeder


def as_series(cells):
    return pd.Series(cells, dtype=object)


HOLDERS = {
    "list": DataFeeder,
    "series": lambda cells, **options: DataFeeder(as_series(cells), **options),
    "rows": lambda cells, **options: StreamingDataFeeder(iter(cells), **options),
    "chunks": lambda cells, **options: make_feeder(iter([cells]), chunked=True, **options),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_paths_are_text(holder):
    feeder = HOLDERS[holder]([Path("é.png"), "b", None, PurePosixPath("c/d")], fill="")
    assert feeder.to_numpy().x.tolist() == ["é.png".encode(), b"b", b"", b"c/d"]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 4, 5, 3)])
def test_images_are_uint8_arrays(holder, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    x = HOLDERS[holder](list(map(Image.fromarray, pixels))).to_numpy().x
    assert x.dtype == np.uint8 and np.array_equal(x, pixels)
