"""Refuse a function that would part an image from its mask or label."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import tensorflow as tf

from tffeed.core.keys import flatten_roles, of_role
from tffeed.core.lazy import lazy
from tffeed.out.tf.hooks.flow import Flow, follow
from tffeed.out.tf.hooks.likeness import check_rows
from tffeed.out.tf.wire import Tensor

_MOVE_BOTH = "Move both in an augment of (x, y), or pass a Keras layer itself."
_ROWS_JUDGED = 4  # Of each batch, where the graph does not show what a hook does.


def lie_alike(first: Tensor, second: Tensor) -> bool:
    """Whether two batches have the same height and width."""
    ranks = first.shape.rank, second.shape.rank
    return bool(min(ranks) > 2 and first.shape[1:3].as_list() == second.shape[1:3].as_list())


def check_moved_alike(name: str, before: Any, after: Any, sees_y: bool) -> None:
    """`before` and `after` are (x, y)."""
    if tf.executing_eagerly():
        return
    old, new = flatten_roles(*before), flatten_roles(*after)
    dense = [key for key in old if all(isinstance(own.get(key), tf.Tensor) for own in (old, new))]
    xs, ys = ([_Leaf(old[key], new[key]) for key in of_role(dense, role)] for role in "xy")
    for x, y in product(xs, ys):
        if not sees_y and x.old.shape.rank == 4:
            _check_rows_stay(name, x, y)
        _check_turns(name, x, y)
        # Two series of floats may only happen to be equally long, as in a forecast.
        pictures = 4 in (x.old.shape.rank, y.old.shape.rank) or y.old.dtype.is_integer
        if pictures and lie_alike(x.old, y.old):
            _check_shifts(name, x, y)


@dataclass
class _Leaf:
    """Before and after a hook."""

    old: Tensor
    new: Tensor

    @lazy
    def flow(self) -> Flow:
        return follow(self.old, [self.new])[0] or Flow(known=0)


def _check_rows_stay(name: str, x: _Leaf, y: _Leaf) -> None:
    if 0 in x.flow.moved and y.flow.keeps(0):
        raise ValueError(
            f"{name} mixes or reorders the rows of x, but never sees y. Pass a Keras layer itself "
            "as augment, or a function that takes (x, y)."
        )


def _check_turns(name: str, x: _Leaf, y: _Leaf) -> None:
    # TensorFlow's image functions take three axes for one image, and so flip the batch's rows.
    axes = {0} if 3 in (x.old.shape.rank, y.old.shape.rank) else set()
    axes |= {1, 2} if lie_alike(x.old, y.old) else set()
    for one, other, names in ((x, y, "xy"), (y, x, "yx")):
        if apart := [axis for axis in axes if axis in one.flow.turned and other.flow.keeps(axis)]:
            raise ValueError(
                f"{name} flips or turns axis {min(apart)} of {names[0]} but not of {names[1]}, "
                f"so they would no longer match. {_MOVE_BOTH} Note that tf.image takes a batch "
                "with three axes for one image: add a last axis first, or use tf.reverse."
            )


def _check_shifts(name: str, image: _Leaf, mask: _Leaf) -> None:
    problem = (
        f"{name} moves x but not its mask y, so they would no longer match. {_MOVE_BOTH} To move "
        "x alone on purpose, do it in dataset.map()."
    )
    apart = set(filter(mask.flow.keeps, image.flow.shifted & {1, 2}))
    if apart == {1, 2} or (apart and lie_alike(image.new, mask.new)):
        raise ValueError(problem)
    pair = image.old, image.new
    if image.flow.in_python and lie_alike(*pair) and all(map(_is_real, pair)):
        rows = [batch[:_ROWS_JUDGED] for batch in (*pair, mask.old, mask.new)]
        tf.numpy_function(partial(check_rows, problem), rows, [])


def _is_real(batch: Tensor) -> bool:
    return bool(batch.dtype.is_floating or batch.dtype.is_integer)
