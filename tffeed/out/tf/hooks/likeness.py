"""Tell from the pixels whether NumPy code has flipped, turned or rolled an image off its mask."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tffeed.core.keys import Array

_FEWEST_PIXELS = 64  # Fewer may match by chance.
_SAME, _OTHER = 0.999, 0.99  # Correlations above and below which one picture shows another or not.


def check_rows(problem: str, *batches: Array) -> list[Array]:
    """The batches are x and y, each before and after the hook."""
    for image, new_image, mask, new_mask in zip(*batches, strict=True):
        if np.array_equal(mask, new_mask) and _has_left(_plane(image), _plane(new_image), mask):
            raise ValueError(problem)
    return []


def _has_left(old: Array, new: Array, mask: Array) -> bool:
    """Whether `new` is `old` turned or rolled, and only in ways that would change the mask."""
    comparable = old.shape == new.shape == mask.shape[:2] and old.size >= _FEWEST_PIXELS
    if not comparable or not abs(np.vdot(old, new)) < _OTHER:
        return False
    fits = [(move, np.vdot(move(old), new)) for move in _moves(old, new)]
    return any(fit > _SAME for _, fit in fits) and not any(
        np.array_equal(move(mask), mask) for move, fit in fits if fit > _OTHER
    )


def _moves(old: Array, new: Array) -> list[Callable[[Array], Array]]:
    """The flips and quarter turns, and the roll that fits best."""
    flips = [partial(np.flip, axis=axes) for axes in ((), 0, 1, (0, 1))]
    square = len(old) == len(old.T)
    turns = [partial(lambda flip, own: flip(own.swapaxes(0, 1)), flip) for flip in flips if square]
    spectra = (np.fft.fft(new.sum(axis)) * np.fft.fft(old.sum(axis)).conj() for axis in (1, 0))
    shifts = [np.fft.ifft(spectrum).real.argmax() for spectrum in spectra]
    return [*flips[1:], *turns, partial(np.roll, shift=shifts, axis=(0, 1))]


def _plane(image: Array) -> Array:
    """The middle channel, scaled so that the product of two is their correlation."""
    channels = image.reshape(*image.shape[:2], -1)
    plane = channels[..., channels.shape[2] // 2].astype(np.float32)
    with np.errstate(all="ignore"):  # A blank image gives NaN, which matches nothing.
        plane -= plane.mean()
        plane /= np.linalg.norm(plane)
    return plane
