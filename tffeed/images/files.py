"""Open an image file, and decode it to pixels or to a mask's ids."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import NamedTuple

import numpy as np

from tffeed.core.errors import DataError
from tffeed.core.keys import Array
from tffeed.images.libraries import Image, UnidentifiedImageError, simplejpeg

MOST_PIXELS = 80_000_000
MODES = {1: "L", 3: "RGB", 4: "RGBA"}

Source = str | os.PathLike[str] | bytes | Image.Image
Size = tuple[int, int]  # Height and width.

_ORIENTATION_TAG = 0x0112
_JPEG_SPACES = {"L": "GRAY", "RGB": "RGB", "RGBA": "RGBA"}


class Decoded(NamedTuple):
    """Pixels as the file stores them. After a reduction, the last row and column may be partial."""

    pixels: Array
    reduction: int = 1


class ImageFile:
    """An image whose header has been read."""

    def __init__(self, source: Source) -> None:
        if isinstance(source, bytes | bytearray | memoryview):
            self._data, self.name = bytes(source), f"The image of {len(source):,} bytes"
        elif isinstance(source, str | os.PathLike):
            with open(source, "rb", buffering=0) as file:
                self._data, self.name = file.read(), repr(os.fspath(source))
        elif isinstance(source, Image.Image):  # As data sets give them.
            self._data, self.name = b"", repr(source)
        else:
            raise TypeError(f"An image is read from a path or bytes, not {type(source).__name__}.")
        with self._blamed():
            image = source if isinstance(source, Image.Image) else Image.open(BytesIO(self._data))
            if image.format == "EPS":  # Pillow would run it as a program.
                raise UnidentifiedImageError
            if image.height * image.width > MOST_PIXELS:
                raise Image.DecompressionBombError
            if self._data and image.format == "PNG":  # Decoding alone ignores the checksums.
                Image.open(BytesIO(self._data)).verify()
            # Pillow turns a TIFF upright by itself.
            turn = 1 if image.format == "TIFF" else image.getexif().get(_ORIENTATION_TAG)
        self._image = image
        self._orientation = turn if isinstance(turn, int) and turn <= 8 else 1
        self.stored_size: Size = image.height, image.width
        self.size = self.turned(self.stored_size)

    def turned(self, size: Size) -> Size:
        """A stored size as it is when upright, or the other way round."""
        return (size[1], size[0]) if self._orientation > 4 else size

    def upright(self, pixels: Array) -> Array:
        if self._orientation > 4:
            pixels = pixels.swapaxes(0, 1)
        if self._orientation in (2, 3, 6, 7):
            pixels = pixels[:, ::-1]
        return pixels[::-1] if self._orientation in (3, 4, 7, 8) else pixels

    def pixels(self, channels: int, least: Size) -> Decoded:
        """uint8 with a channel axis. A JPEG is reduced as it is decoded, but not below `least`."""
        mode = MODES[channels]
        with self._blamed():
            is_jpeg = self._data and self._image.format in ("JPEG", "MPO")
            if is_jpeg and (decoded := self._jpeg(mode, least)):
                return decoded
            return Decoded(_converted(self._in_8_bits(), mode))

    def ids(self, size: Size) -> Array:
        """The values or palette indexes nearest to the centres of a grid of this size."""
        with self._blamed():
            ids = np.asarray(self._image.resize(size[::-1], Image.Resampling.NEAREST))
        if ids.ndim == 3:
            colours = ids[..., :-1] if self._image.mode.endswith("A") else ids
            if (colours != ids[..., :1]).any():
                raise DataError(
                    f"{self.name} holds colours, not ids. Save it as a grey or palette image, or "
                    "read it with a function that looks up each colour's id."
                )
            ids = ids[..., 0]
        return ids.astype(np.uint8 if ids.dtype == bool else ids.dtype.newbyteorder("="))

    def _jpeg(self, mode: str, least: Size) -> Decoded | None:
        """None for a file that is sound but unusual, which Pillow may still read."""
        (height, width), cmyk = self.stored_size, self._image.mode == "CMYK"
        spare = min(height / least[0], width / least[1])
        reduction = next((by for by in (8, 4, 2) if by <= spare), 1)  # The decoder's fast ones.
        size = -(-height // reduction), -(-width // reduction)
        try:
            pixels = simplejpeg.decode_jpeg(
                self._data,
                "CMYK" if cmyk else _JPEG_SPACES[mode],
                fastupsample=spare >= 1.5,  # Colours that will shrink need no smoothing first.
                min_height=size[0] if reduction > 1 else 0,
                min_width=size[1] if reduction > 1 else 0,
            )
        except ValueError as error:
            if _is_damage(str(error), self._data):
                raise
            return None
        if cmyk:  # JPEGs store their inks inverted.
            pixels = _converted(Image.frombytes("CMYK", size[::-1], (~pixels).tobytes()), mode)
        return Decoded(pixels, reduction)

    def _in_8_bits(self) -> Image.Image:
        """Pillow's own conversion would clip all values above 255."""
        image = self._image
        if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.mode in ("I", "F"):
            raise DataError(
                f"{self.name} holds signed or 32-bit numbers, which have no fixed range to scale "
                "to uint8. Read it with a function of your own."
            )
        return image

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (DataError, MemoryError):
            raise
        except Image.DecompressionBombError as error:
            raise DataError(
                f"{self.name} has too many pixels to decode safely. The limit is "
                f"{min(MOST_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MOST_PIXELS)):,}."
            ) from error
        except UnidentifiedImageError as error:
            raise DataError(f"{self.name} is no image in a format that can be read.") from error
        except Exception as error:  # Decoders report bad files with many types of error.
            raise DataError(f"{self.name} is truncated or corrupt: {error}.") from error


def _converted(image: Image.Image, mode: str) -> Array:
    if "transparency" in image.info:  # Pillow warns about any other way from there.
        image = image.convert("RGBA")
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _is_damage(complaint: str, data: bytes) -> bool:
    """Whether the decoder's complaint is about the pixels. Some cameras pad their files."""
    if spare := re.search(r"(\d+) extraneous bytes before marker 0x(\w\w)", complaint):
        count, marker = int(spare[1]), int(spare[2], 16)
        if marker == 0xD9:  # The end of the image.
            return bytes(count) + b"\xff\xd9" not in data
        return 0xD0 <= marker <= 0xD7  # These stand among the pixels.
    return complaint.startswith(("Corrupt", "Premature"))
