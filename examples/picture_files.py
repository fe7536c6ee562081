"""Make pictures for the examples, so that they need no download: digits painted on photographs.

Both come with scikit-learn. E. Alpaydin and C. Kaynak collected the digits, and the photographs
are credited to danielbuechele, under CC BY 2.0.
"""

import atexit
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def make_pictures(count=1797):
    """A folder with photos/<digit>/<n>.jpg in many sizes, and masks/<digit>/<n>.png.

    A mask holds 0 for the background, 1 for paint, and 255 along the edge between them.
    """
    folder, rng = Path(tempfile.mkdtemp()), np.random.default_rng(0)
    atexit.register(shutil.rmtree, folder)
    digits, photos = load_digits(), load_sample_images().images
    for number, (digit, target) in enumerate(
        zip(digits.images[:count], digits.target, strict=False)
    ):
        (height, width), (top, left) = rng.integers(64, 96, 2), rng.integers(0, [330, 540])
        background = photos[number % 2][top : top + height, left : left + width]
        strokes = Image.fromarray(np.pad(digit / 16, 1).astype(np.float32))
        ink = np.asarray(strokes.resize((width, height), Image.Resampling.BICUBIC))
        cover = np.clip(ink * 5 - 2, 0, 1)[..., None]
        photo = background * (1 - cover) + cover * (255, 40, 255)
        mask = np.select([ink < 0.4, ink > 0.6], [0, 1], 255)
        for kind, pixels, suffix in [("photos", photo, "jpg"), ("masks", mask, "png")]:
            path = folder / kind / NAMES[target] / f"{number}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    return folder
