"""Refuse a function that would part an image from its mask or label."""

from itertools import product
from typing import Any

import tensorflow as tf

from tffeed.core.keys import flatten_roles
from tffeed.out.tf.hooks.flow import follow
from tffeed.out.tf.wire import Tensor


def lie_alike(first: Tensor, second: Tensor) -> bool:
    """Whether two batches have the same height and width."""
    ranks = first.shape.rank, second.shape.rank
    return bool(min(ranks) > 2 and first.shape[1:3].as_list() == second.shape[1:3].as_list())


def check_moved_alike(name: str, before: Any, after: Any, sees_y: bool) -> None:
    """`before` and `after` are (x, y)."""
    old, new = flatten_roles(*before), flatten_roles(*after)
    xs, ys = ([key for key in old if key[0] == role and key in new] for role in ("x", "y"))
    for x, y in product(xs, ys):
        _check_pair(name, (old[x], new[x]), (old[y], new[y]), sees_y)


def _check_pair(name: str, xs: tuple[Any, Any], ys: tuple[Any, Any], sees_y: bool) -> None:
    """`xs` and `ys` are one leaf each, before and after the hook."""
    (x, new_x), (y, new_y) = xs, ys
    if tf.executing_eagerly() or not all(isinstance(t, tf.Tensor) for t in (x, new_x, y, new_y)):
        return
    # TensorFlow's image functions take three axes for one image, and so flip the batch's rows.
    axes = {0} if 3 in (x.shape.rank, y.shape.rank) else set()
    axes |= {1, 2} if lie_alike(x, y) else set()
    blind = x.shape.rank == 4 and not sees_y
    if not (axes or blind):
        return
    [image], [mask] = follow(x, [new_x]), follow(y, [new_y])
    if blind and image and mask and 0 in image.moved and mask.keeps(0):
        raise ValueError(
            f"{name} mixes or reorders the rows of x, but never sees y. Pass a Keras layer itself "
            "as augment, or a function that takes (x, y)."
        )
    for one, other, names in ((image, mask, "xy"), (mask, image, "yx")):
        if one and other and (apart := list(filter(other.keeps, one.turned & axes))):
            raise ValueError(
                f"{name} flips or turns axis {min(apart)} of {names[0]} but not of {names[1]}, "
                "so they would no longer match. Move both in an augment of (x, y), or pass a Keras "
                "layer itself. Note that tf.image takes a batch with three axes for "
                "one image: add a last axis first, or use tf.reverse."
            )
