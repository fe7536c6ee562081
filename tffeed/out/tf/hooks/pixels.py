"""Learn where a Keras layer took each pixel from, by sending a picture of places through it.

Places are drawn as angles. Those survive what a layer does to an image: blending neighbours, also
across a wrapped border, blending with a fill value, and clipping to the range from 0 to 1.
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from tffeed.out.tf.graphs import expanded
from tffeed.out.tf.wire import Tensor

_CHANNELS = 8


class Origins(NamedTuple):
    places: Tensor  # For each new pixel, its old row, height and width.
    inside: Tensor  # False where the layer made the pixel up.

    def move(self, batch: Tensor) -> Tensor:
        """Another batch of the images' height and width, moved as they were."""
        moved = tf.gather_nd(batch, self.places)
        return tf.where(expanded(self.inside, batch.shape.rank), moved, tf.zeros((), batch.dtype))


def call_and_trace(
    layer: Any, images: Tensor, training: bool, labels: Tensor | None = None
) -> tuple[Tensor, Origins, Tensor]:
    """The new images, where their pixels came from, and what the layer made of the labels."""
    first = channels_first(layer)
    axis, sizes = 1 if first else 3, tf.gather(tf.shape(images), [0, 2, 3] if first else [0, 1, 2])
    picture = tf.transpose(_picture(sizes), [0, 3, 1, 2]) if first else _picture(sizes)
    picture.set_shape([_CHANNELS if at == axis else size for at, size in enumerate(images.shape)])
    if hasattr(layer, "num_ops"):  # RandAugment changes colours too, but not those of a mask.
        result = layer({"images": images, "segmentation_masks": picture}, training=training)
        images, picture = result["images"], result["segmentation_masks"]
    else:
        # As more channels, since Keras 2 takes no mask, and some layers of Keras 3 get it wrong.
        both = tf.concat([tf.cast(images, tf.float32), picture], axis)
        if labels is None:
            both = layer(both, training=training)
        else:
            result = layer({"images": both, "labels": labels}, training=training)
            both, labels = result["images"], result["labels"]
        images, picture = tf.split(both, [images.shape[axis] or -1, _CHANNELS], axis)
    picture = tf.transpose(picture, [0, 2, 3, 1]) if first else picture
    origins = _read(tf.cast(picture, tf.float32), sizes)
    shape = [images.shape[0], *(images.shape[2:] if first else images.shape[1:3])]
    origins.places.set_shape([*shape, 3])
    origins.inside.set_shape(shape)
    return images, origins, labels


def channels_first(layer: Any) -> bool:
    return getattr(layer, "data_format", None) == "channels_first"


def _picture(sizes: Tensor) -> Tensor:
    """Channels of three cosines, three sines, one and zero, all scaled into the range 0 to 1."""
    picture = (1 + tf.one_hot(6, _CHANNELS)) / 2
    for axis in range(3):
        angles = 2 * math.pi * tf.cast(tf.range(sizes[axis]) / sizes[axis], tf.float32)[:, None]
        cosine, sine = tf.one_hot(axis, _CHANNELS), tf.one_hot(3 + axis, _CHANNELS)
        picture = picture[..., None, :] + (tf.cos(angles) * cosine + tf.sin(angles) * sine) / 2
    return picture


def _read(picture: Tensor, sizes: Tensor) -> Origins:
    waves = picture[..., :7] - picture[..., 7:]
    turns = tf.atan2(waves[..., 3:6], waves[..., :3]) / (2 * math.pi)
    # Halfway between two pixels, TensorFlow's own "nearest" takes the later.
    places = tf.cast(tf.floor(turns * tf.cast(sizes, tf.float32) + 0.501), tf.int32)
    return Origins(places % sizes, waves[..., 6] > 0.25)
