"""The libraries of the extra `images`, imported without a trace in the process's settings.

Pillow opens files, simplejpeg decodes JPEGs and notices damage that Pillow lets through, and
OpenCV resamples. All three release the GIL while they work.
"""

import os

_before = dict(os.environ)
try:
    import cv2
    import simplejpeg
    from PIL import Image, UnidentifiedImageError
except ImportError as error:
    raise ImportError(
        "tffeed.images needs OpenCV, Pillow and simplejpeg: install tffeed's extra `images`."
    ) from error
finally:
    # OpenCV adds its own folders to these, which every child process would inherit.
    for _name in ("LD_LIBRARY_PATH", "PATH"):
        if _name in _before:
            os.environ[_name] = _before[_name]
        else:
            os.environ.pop(_name, None)
    del _before

__all__ = ["Image", "UnidentifiedImageError", "cv2", "simplejpeg"]
