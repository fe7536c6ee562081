"""Images, from a folder to augmented batches. This needs tffeed's extra `images`."""

from tffeed.images.augment import Augment
from tffeed.images.folders import list_folder

__all__ = ["Augment", "list_folder"]
