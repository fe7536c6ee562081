"""Images, from a folder to augmented batches. This needs tffeed's extra `images`.

photos = images.from_folder("photos", (224, 224), augment=images.Augment(flip=True, rotate=15))
train, val = photos.cache().split(0.9, 0.1, stratify=True)
"""

from tffeed.images.augment import Augment
from tffeed.images.folders import from_folder, list_folder
from tffeed.images.readers import Read, ReadMask

__all__ = ["Augment", "Read", "ReadMask", "from_folder", "list_folder"]
