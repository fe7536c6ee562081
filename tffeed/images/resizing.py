"""Bring an image or its mask to a size. Both go by one `Fit`, which keeps them aligned."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from tffeed.core.arguments import choice, whole
from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.images.files import MOST_PIXELS, Decoded, ImageFile, Size
from tffeed.images.libraries import cv2

Resize = Literal["stretch", "crop", "pad"]

_MOST_FOR_BILINEAR = 2.5  # It looks at two pixels, so a larger step would skip some.


@dataclass(frozen=True)
class Fit:
    """Scale the whole image to `scaled`, and centre that in `size`."""

    size: Size | None
    resize: Resize

    @classmethod
    def of(cls, size: Any, resize: Resize) -> "Fit":
        choice("resize", resize, get_args(Resize))
        if size is None:
            if resize != "stretch":
                raise ValueError(f"resize={resize!r} needs a size to {resize} to.")
            return cls(None, resize)
        if np.shape(size) != (2,):
            raise TypeError(f"size must be (height, width), such as (224, 224), not {size!r}.")
        height, width = (whole("Each side in size", side, 1) for side in size)
        if height * width > MOST_PIXELS:
            raise ValueError(f"size may have at most {MOST_PIXELS:,} pixels, not {size}.")
        return cls((height, width), resize)

    def __str__(self) -> str:
        return f"size={self.size}, resize={self.resize!r}"

    def frames_like(self, other: "Fit") -> bool:
        """Whether both show the same part of an image, if at different resolutions."""
        if self.size and other.size and self.resize == other.resize != "stretch":
            return self.size[0] * other.size[1] == self.size[1] * other.size[0]
        return self.resize == other.resize

    def scaled(self, file: ImageFile) -> Size:
        own = file.size
        if self.size is None or self.resize == "stretch":
            return self.size or own
        pick = max if self.resize == "crop" else min
        factor = pick(self.size[0] / own[0], self.size[1] / own[1])
        height, width = (max(1, round(side * factor)) for side in own)
        if height * width > MOST_PIXELS:
            raise DataError(f'{file.name}, of {own}, is too narrow to crop. Use resize="pad".')
        return height, width

    def centred(self, pixels: Array, fill: Any) -> Array:
        if self.size is None or pixels.shape[:2] == self.size:
            return np.require(pixels, requirements=["C", "W"])
        inner = np.minimum(self.size, pixels.shape[:2])
        framed = np.full(self.size + pixels.shape[2:], fill, pixels.dtype)
        _middle(framed, inner)[...] = _middle(pixels, inner)
        return framed


def _middle(pixels: Array, size: Array) -> Array:
    top, left = map(round, (pixels.shape[:2] - size) / 2)
    return pixels[top : top + size[0], left : left + size[1]]


def resized(decoded: Decoded, stored: Size, size: Size) -> Array:
    """Halve while that is needed against aliasing, then interpolate.

    Scales are given as factors: a ratio of sizes would count a partial last pixel as a whole one,
    and move the far edge of the image away from its mask.
    """
    pixels, reduction = decoded
    down, across = (own / reduction / wanted for own, wanted in zip(stored, size, strict=True))
    while max(down, across) > _MOST_FOR_BILINEAR:
        rows, columns = (2 if step > _MOST_FOR_BILINEAR else 1 for step in (down, across))
        below, beside = pixels.shape[0] % rows, pixels.shape[1] % columns
        if below or beside:
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        pixels = cv2.resize(pixels, None, fx=1 / columns, fy=1 / rows)
        down, across = down / rows, across / columns
    pixels = cv2.resize(pixels, None, fx=1 / across, fy=1 / down)
    return np.atleast_3d(pixels[: size[0], : size[1]])
