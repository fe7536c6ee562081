"""The `read` functions for images and for their masks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from tffeed.core.arguments import whole
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.images.files import MODES, ImageFile, Size
from tffeed.images.resizing import Fit, Resize, resized
from tffeed.reading.reader import Reader


@dataclass(frozen=True)
class Read(Reader):
    """A `read` from a path or bytes to uint8 (height, width, channels), upright by EXIF.

    size: (height, width), or None to keep each image's own.
    channels: 1 for grey, 3 for RGB, 4 for RGBA.
    resize: "stretch" to the size; or keep the proportions, and "crop" the middle or "pad" with 0.
    """

    size: Size | None = None
    channels: int = 3
    resize: Resize = "stretch"
    _fit: Fit = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if whole("channels", self.channels, 1) not in MODES:
            raise ValueError(f"channels must be 1, 3 or 4, not {self.channels}.")
        object.__setattr__(self, "_fit", Fit.of(self.size, self.resize))
        object.__setattr__(self, "size", self._fit.size)

    def read(self, value: Any, notes: dict[str, Any]) -> Array:
        file = ImageFile(_only(value))
        notes.setdefault("images", []).append((file.size, self._fit))
        size = file.turned(self._fit.scaled(file))
        pixels = resized(file.pixels(self.channels, size), file.stored_size, size)
        return self._fit.centred(file.upright(pixels), 0)


@dataclass(frozen=True)
class ReadMask(Reader):
    """A `read` from a path or bytes to a mask of (height, width), with the geometry of `Read`.

    Ids and palette indexes are kept exactly. "pad" pads with the feeder's `ignore_label`.
    """

    size: Size | None = None
    resize: Resize = "stretch"
    _fit: Fit = field(init=False, repr=False)
    _ignored: Any = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fit", Fit.of(self.size, self.resize))

    def with_ignore_label(self, ignore_label: Any) -> Self:
        own = type(self)(self.size, self.resize)
        object.__setattr__(own, "_ignored", ignore_label)
        own._padding()  # Refuse a bad label now, and not at the first row.
        return own

    def read(self, value: Any, notes: dict[str, Any]) -> Array:
        padding, file = self._padding(), ImageFile(_only(value))
        self._check_aligned(file, notes.get("images", []))
        ids = file.upright(file.ids(file.turned(self._fit.scaled(file))))
        dtype = np.promote_types(ids.dtype, padding.dtype)
        return self._fit.centred(ids.astype(dtype, copy=False), padding)

    def _padding(self) -> Array:
        """In the smallest dtype that holds it."""
        label = self._ignored if self.resize == "pad" else 0
        if not isinstance(label, Real):
            raise ValueError(
                'ReadMask(resize="pad") pads with ignore_label, so that the padding counts for '
                "nothing. Give the feeder a number that no class has: ignore_label=255."
            )
        value = float(label)
        return np.array(label, np.min_scalar_type(int(value)) if value.is_integer() else "float32")

    def _check_aligned(self, file: ImageFile, images: list[tuple[Size, Fit]]) -> None:
        fits = [fit for size, fit in images if _same_proportions(size, file.size)]
        if images and not fits:
            raise DataError(
                f"The mask {file.name} has the height and width {file.size}, but its image has "
                f"{images[0][0]} once upright by EXIF. They must have the same proportions."
            )
        if fits and not any(map(self._fit.frames_like, fits)):
            raise ValueError(
                f"Read has {fits[0]} and ReadMask has {self._fit}, so masks would not lie on "
                "their images. Give both the same size and resize."
            )


def _only(value: Any) -> Any:
    """A frame's row comes as a dict of its columns."""
    if not isinstance(value, Mapping):
        return value
    if len(value) != 1:
        raise TypeError(
            f"An image is read from one column, but the row has {list(value)}. Give that "
            f"column alone, or name it: read={{{next(iter(value))!r}: Read(size)}}."
        )
    return next(iter(value.values()))


def _same_proportions(one: Size, other: Size) -> bool:
    """Up to the rounding of the smaller one's sides."""
    return 2 * abs(one[0] * other[1] - one[1] * other[0]) <= max(sum(one), sum(other))
