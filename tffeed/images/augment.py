"""Random flips, turns, zooms, shifts and light, drawn for each image and applied in one go."""

import math
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from tffeed.core.arguments import choice
from tffeed.core.augments import ArrayAugment, Change, RowType
from tffeed.core.keys import Array, KeyPath
from tffeed.images.files import Size
from tffeed.images.libraries import cv2
from tffeed.images.moves import Moves
from tffeed.images.targets import Targets, find_targets

_FLIPS = {False: (0, 0), True: (1, 0), "vertical": (0, 1), "both": (1, 1)}  # Along x and y.
_OPENCV_DTYPES = tuple(map(np.dtype, ["uint8", "uint16", "int16", "float32", "float64"]))

# Which of a row's draws go to what. Each has its own, so no setting changes another's draws.
_FLIP, _SHIFT, _ROTATE, _ZOOM, _BRIGHTNESS, _CONTRAST = slice(0, 2), slice(2, 4), 4, 5, 6, 7
_DRAWS = 8

# On images this small a call is shorter than handing over the GIL, so threads do better in turn.
_FEW_PIXELS = 48 * 48


@dataclass(frozen=True)
class Augment(ArrayAugment):
    """An `augment` for images, drawn anew for each row. Masks and their weights move along.

    It works on the stored pixels, before `input_map`, and keeps their dtype. Each image is
    resampled at most once, and its borders are reflected.

    flip: Mirror half of the images: True (left-right), "vertical" or "both".
    rotate: The most degrees to turn, either way.
    zoom: The largest fraction by which the part that is shown grows or shrinks.
    shift: The largest move, as a fraction of the height and of the width.
    brightness: The largest fraction by which all values grow or shrink.
    contrast: The same for their distance from the image's mean.
    """

    flip: bool | Literal["vertical", "both"] = False
    rotate: float = 0
    zoom: float = 0
    shift: float = 0
    brightness: float = 0
    contrast: float = 0

    def __post_init__(self) -> None:
        if not isinstance(self.flip, bool | np.bool_):
            choice("flip, if not True or False,", self.flip, ["vertical", "both"])
        _check_amount("rotate", self.rotate, "degrees", 360)
        for name in ("zoom", "shift", "brightness", "contrast"):
            _check_amount(name, getattr(self, name), "a fraction", 1)

    def change(self, where: KeyPath, rows: Mapping[KeyPath, RowType]) -> Change:
        targets = find_targets(where, rows)
        if self.brightness and rows[targets.images[0]].rescaled:
            raise ValueError(
                "brightness multiplies the stored pixels, but prepare has moved their zero. Scale "
                "the images with input_map or in the model instead."
            )
        if not (self.flip or self.rotate or self.zoom or self.shift):
            targets = targets._replace(masks=[])
        turn = threading.Lock() if targets.pixels <= _FEW_PIXELS else nullcontext()

        def apply(arrays: Mapping[KeyPath, Array], uniform: Array) -> dict[KeyPath, Array]:
            with turn:
                return self._apply(targets, arrays, 2 * uniform - 1)

        return Change((*targets.images, *targets.masks), _DRAWS, apply)

    def _apply(
        self, targets: Targets, arrays: Mapping[KeyPath, Array], draws: Array
    ) -> dict[KeyPath, Array]:
        moves = self._moves(arrays[targets.images[0]].shape[1:3], draws)
        changed = {path: moves.values(arrays[path]) for path in targets.masks}
        for path in targets.images:
            images = moves.images(_for_opencv(arrays[path]))
            if self.brightness or self.contrast:
                self._relight(images, draws)
            changed[path] = _restored(images, arrays[path].dtype)
        return changed

    def _moves(self, size: Size, draws: Array) -> Moves:
        angle = np.radians(self.rotate * draws[:, _ROTATE])
        cos, sin = np.array([np.cos(angle), np.sin(angle)]) * (1 + self.zoom * draws[:, _ZOOM])
        signs = np.where(draws[:, _FLIP] * _FLIPS[self.flip] < 0, -1, 1)
        linear = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2) * signs[:, None]
        reach = self.shift * np.array(size[::-1])
        # A shift alone need not blur, unless it is too small to move a whole pixel.
        whole_pixels = not (self.rotate or self.zoom or 0 < reach.min() < 1)
        if whole_pixels:
            most = np.floor(reach + 1e-9)
            shifts = np.floor((draws[:, _SHIFT] + 1) * (most + 0.5)) - most
        else:
            shifts = draws[:, _SHIFT] * reach
        return Moves.about_centre(size, linear, shifts, whole_pixels)

    def _relight(self, images: Array, draws: Array) -> None:
        """In place. Whole numbers stop at the limits of their dtype."""
        brightness = (1 + self.brightness * draws[:, _BRIGHTNESS]).tolist()
        contrast = (1 + self.contrast * draws[:, _CONTRAST]).tolist()
        planes = images.reshape(*images.shape[:2], -1)
        for plane, bright, spread in zip(planes, brightness, contrast, strict=True):
            offset = bright * (1 - spread) * _mean(plane) if self.contrast else 0
            cv2.addWeighted(plane, bright * spread, plane, 0, offset, plane)


def _check_amount(name: str, value: Any, unit: str, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be one number, the most in either direction, not {value!r}.")
    if not 0 <= float(value) <= most:
        raise ValueError(f"{name} must be {unit} from 0 to {most}, not {value}.")


def _mean(plane: Array) -> float:
    """One missing pixel must not blank the whole image."""
    mean = cv2.mean(plane)[0]
    return float(mean if math.isfinite(mean) else cv2.mean(plane, np.isfinite(plane).view("u1"))[0])


def _for_opencv(images: Array) -> Array:
    if images.dtype in _OPENCV_DTYPES:
        return images
    return images.astype(np.float32 if images.itemsize <= 2 else np.float64)


def _restored(images: Array, dtype: np.dtype[Any]) -> Array:
    if images.dtype != dtype and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        images = np.rint(images.clip(limits.min, math.nextafter(limits.max, 0)))
    return images >= 0.5 if dtype.kind == "b" else images.astype(dtype, copy=False)
