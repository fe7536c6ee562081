"""Tell which arrays an `Augment` treats as images, and which must move with them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tffeed.core.augments import RowType
from tffeed.core.errors import suggestion
from tffeed.core.keys import KeyPath, describe, of_role
from tffeed.encode.codecs.weights import weights_path

MOST_CHANNELS = 128  # OpenCV's limit.

_OWN_FUNCTION = "Write augment as a function of (x, y, weight) that changes all three."


class Targets(NamedTuple):
    images: list[KeyPath]
    masks: list[KeyPath]  # Labels, weights and other inputs with a value for each pixel.
    pixels: int


def find_targets(where: KeyPath, rows: Mapping[KeyPath, RowType]) -> Targets:
    """The largest input at `where` is the image, and so is any other that is just like it."""
    inputs = of_role(rows, "x")
    given = [path for path in inputs if _starts_with(path, where)]
    if not given:
        keys = [str(path[len(where) - 1]) for path in inputs if len(path) >= len(where)]
        raise ValueError(
            f"augment has the key {where[-1]!r}, which its data lacks. "
            f"{suggestion(str(where[-1]), keys)}"
        )
    main = max(given, key=lambda path: _bulk(rows[path]))
    _check_image(main, rows[main])
    size = rows[main].shape[:2]
    images = [path for path in given if rows[path] == rows[main]]
    alike = [path for path in rows if rows[path].shape[:2] == size and path not in images]
    for path, (shape, *_) in rows.items():
        if path in images or path in alike:
            continue
        if path in given and len(shape) > 1:
            raise ValueError(
                f"Augment cannot tell whether {describe(path)}, of shape {shape}, is an image like "
                f"{describe(main)}. Name the images: augment={{{main[-1]!r}: Augment(...)}}."
            )
        flattened = shape == (_cells(size),)
        if path[0] == "y" and (len(shape) > 1 or flattened):
            raise ValueError(
                f"Augment cannot move {describe(path)}, of shape {shape}, with images of {size}: "
                f"only masks of their height and width can follow them. {_OWN_FUNCTION}"
            )
    masks = of_role(alike, "y")
    for mask in masks:
        weight = weights_path(mask, rows)
        if weight and weight not in alike and _cells(rows[weight].shape) > 1:
            raise ValueError(
                f"Augment cannot move {describe(weight)}, of shape {rows[weight].shape}, with "
                f"{describe(mask)}. Give one weight for each row, or one for each pixel."
            )
    # Without a mask to tie them together, inputs that were not named stay as they are.
    return Targets(images, [path for path in alike if masks or path in given], _cells(size))


def _starts_with(path: KeyPath, start: KeyPath) -> bool:
    return list(map(str, path[: len(start)])) == list(map(str, start))


def _cells(shape: tuple[int | None, ...]) -> int:
    return math.prod(size or 1 for size in shape)


def _bulk(row: RowType) -> tuple[bool, int]:
    return len(row.shape) > 1, _cells(row.shape)


def _check_image(path: KeyPath, row: RowType) -> None:
    shape, takes = row.shape, "Augment takes images of (height, width) or (height, width, channels)"
    if row.dtype.hasobject:
        raise ValueError(f"{takes}, but {describe(path)} is text. For files, pass read=Read(size).")
    if None in shape:
        raise ValueError(f"{takes}, all of one size, but {describe(path)} varies. Use Read(size).")
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"{takes}, but {describe(path)} has rows of shape {shape}. Reshape it.")
    height, channels = shape[0] or 0, _cells(shape[2:])
    if height <= 4 < channels or channels > MOST_CHANNELS:
        raise ValueError(
            f"{takes}, with up to {MOST_CHANNELS} channels, but {describe(path)} has rows of shape "
            f"{shape}. If its channels come first, move them last: np.moveaxis(x, 1, -1)."
        )
