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
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}  # By left-right and vertical.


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
        """Adding the borders first lets OpenCV stay on its fast path, at half the time."""
        (height, width), moved = self.size, empty(images.shape, images.dtype)
        corners = [[0, 0, width - 1, width - 1], [0, height - 1, 0, height - 1], [1, 1, 1, 1]]
        shown, spare = self.matrices @ corners, 0 if self.whole_pixels else 2
        first = np.floor(shown.min(axis=2)).astype(int) - spare
        last = np.ceil(shown.max(axis=2)).astype(int) + spare
        before, after = np.maximum(0, -first), np.maximum(0, last - (width - 1, height - 1))
        borders = np.column_stack([before[:, 1], after[:, 1], before[:, 0], after[:, 0]]).tolist()
        framed = (
            cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_REFLECT)
            for image, (top, bottom, left, right) in zip(images, borders, strict=True)
        )
        if self.whole_pixels:
            flips = (self.matrices.diagonal(0, 1, 2) < 0).tolist()
            starts = (first + before).tolist()
            for image, (left, top), flip, out in zip(framed, starts, flips, moved, strict=True):
                window = image[top : top + height, left : left + width]
                if any(flip):
                    cv2.flip(window, _FLIP_CODES[tuple(flip)], out)
                else:
                    out.reshape(window.shape)[...] = window
            return moved
        matrices = self.matrices.copy()
        matrices[:, :, 2] += before
        for image, matrix, out in zip(framed, matrices, moved, strict=True):
            cv2.warpAffine(image, matrix, (width, height), out, how, cv2.BORDER_REPLICATE)
        return moved
