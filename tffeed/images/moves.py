"""Move each image of a batch by an affine map of its own, with reflected borders."""

import math
from dataclasses import dataclass

import numpy as np

from tffeed.core.buffers import empty
from tffeed.core.keys import Array
from tffeed.core.lazy import lazy
from tffeed.images.files import Size
from tffeed.images.libraries import cv2

_BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_NEAREST = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
_FLIP_CODES = (None, 1, 0, -1)  # OpenCV's for none, left-right, vertical and both.
_SPARE = 2  # Pixels of border beyond those shown, for the interpolation.


@dataclass(frozen=True, eq=False)
class Moves:
    """For each image, the matrix that takes a result's (x, y, 1) to the place that it shows."""

    size: Size
    matrices: Array
    whole_pixels: bool  # Whether they only flip, and shift by whole pixels.

    @classmethod
    def about_centre(cls, size: Size, linear: Array, shifts: Array, whole_pixels: bool) -> "Moves":
        centre = (np.array(size[::-1]) - 1) / 2
        offsets = centre - linear @ centre + shifts
        return cls(size, np.dstack([linear, offsets]), whole_pixels)

    def images(self, images: Array) -> Array:
        """Interpolated. The dtype must be one that OpenCV takes."""
        return self._moved(images, _BILINEAR)

    def values(self, batch: Array) -> Array:
        """Each position takes the nearest one's values as they are, whatever their dtype."""
        flat = batch.reshape(len(batch), math.prod(self.size), -1)
        moved = empty(flat.shape, flat.dtype)
        for row, origins, out in zip(flat, self._origins, moved, strict=True):
            row.take(origins.ravel(), 0, out, "clip")  # The default mode would copy.
        return moved.reshape(batch.shape)

    @lazy
    def _origins(self) -> Array:
        places = np.arange(math.prod(self.size), dtype=np.int32).reshape(self.size)
        return self._moved(np.broadcast_to(places, (len(self.matrices), *self.size)), _NEAREST)

    def _moved(self, images: Array, how: int) -> Array:
        moved = empty(images.shape, images.dtype)
        if self.whole_pixels:
            self._shift(images, moved)
        else:
            self._warp(images, moved, how)
        return moved

    def _shift(self, images: Array, moved: Array) -> None:
        """The part that stays in view is copied once, and its reflection fills the rest."""
        sides, flips = np.array(self.size[::-1]), self.matrices.diagonal(0, 1, 2) < 0
        starts = np.rint(self.matrices[:, :, 2] - flips * (sides - 1)).astype(int)
        # Past halfway, the larger part is the reflection: the mirror image of a smaller shift.
        far = 2 * abs(starts) > sides
        starts, flips = np.where(far, np.sign(starts) * sides - starts, starts), flips ^ far
        margins = np.hstack([-starts, starts]).clip(0).tolist()
        codes = [_FLIP_CODES[own] for own in (flips @ [1, 2]).tolist()]
        (height, width), rows = self.size, zip(images, margins, codes, moved, strict=True)
        for image, (left, top, right, bottom), code, out in rows:
            part = image[bottom : height - top, right : width - left]
            cv2.copyMakeBorder(part, top, bottom, left, right, cv2.BORDER_REFLECT, out)
            if code is not None:
                cv2.flip(out, code, out)

    def _warp(self, images: Array, moved: Array, how: int) -> None:
        """Adding the borders first lets OpenCV stay on its fast path, at half the time."""
        height, width = self.size
        corners = [[0, 0, width - 1, width - 1], [0, height - 1, 0, height - 1], [1, 1, 1, 1]]
        shown = self.matrices @ corners
        before = _SPARE - np.floor(shown.min(axis=2))
        after = _SPARE + np.ceil(shown.max(axis=2)) - (width - 1, height - 1)
        margins, matrices = np.hstack([before, after]).clip(0).astype(int), self.matrices.copy()
        matrices[:, :, 2] += margins[:, :2]
        rows = zip(images, margins.tolist(), matrices, moved, strict=True)
        for image, (left, top, right, bottom), matrix, out in rows:
            framed = cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_REFLECT)
            cv2.warpAffine(framed, matrix, (width, height), out, how, cv2.BORDER_REPLICATE)
