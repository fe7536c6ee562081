"""Keep weights right for the labels that a hook returns, or refuse the hook."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from tffeed.encode.outputs import LabelTraits
from tffeed.out.tf.graphs import asserting, expanded
from tffeed.out.tf.hooks.flow import follow
from tffeed.out.tf.hooks.padding import Padded, note_padding, padding_of, real_steps
from tffeed.out.tf.wire import Tensor

_TAKE_WEIGHT = {
    "augment": "Let it take (x, y, weight), and return all three, changed alike.",
    "output_map": "Let it take (y, weight), and return both, changed alike.",
}


def lined_up(y: Any, weight: Any) -> Any:
    """Hooks may change the labels' rank, which a weight for each row has to follow."""
    if isinstance(y, dict) and isinstance(weight, dict):
        return {key: lined_up(y.get(key), own) for key, own in weight.items()}
    if isinstance(y, tuple) and isinstance(weight, tuple) and len(y) == len(weight):
        return tuple(map(lined_up, y, weight))
    if not (isinstance(y, tf.Tensor) and isinstance(weight, tf.Tensor)):
        return weight
    rank, axes = y.shape.rank, weight.shape[1:].as_list()
    could_be_ids = y.dtype.is_integer and y.shape[-1] != 1
    # Keras drops one last axis of 1 from the weights, and a loss drops one axis unless it has ids.
    fitting = range(rank if could_be_ids else rank - 1, max(rank, 2) + 1)
    if set(axes) - {1} or weight.shape.rank in fitting:
        return weight
    return tf.reshape(weight, [weight.shape[0] or -1, *[1] * (rank - 1)])


def refitted(weight: Tensor, before: Tensor, after: Any, by_row: bool) -> Tensor | None:
    """Weights that only mask padding, for rows that `per_row` has padded anew or summed up."""
    if after is before or not ((old := padding_of(weight)) and isinstance(after, tf.Tensor)):
        return None
    of_row = tf.reduce_sum(weight[:, :1] if old.pad.side == "right" else weight[:, -1:], 1, True)
    if by_row and after.shape[1:].num_elements() == 1:
        return tf.reshape(of_row, [-1])
    if not (padded := padding_of(after)):
        return None
    real = tf.cast(real_steps(padded.lengths, tf.shape(after)[1], padded.pad), weight.dtype)
    fitted = of_row * expanded(real, weight.shape.rank)
    note_padding(Padded(fitted, padded.lengths, replace(padded.pad, value=0)))
    return fitted


def still_weighed(
    name: str, label: LabelTraits, weight: Tensor, before: Tensor, after: Any, took_weight: bool
) -> Any:
    """The labels that a hook returned, once `weight` is sure to be right for them too.

    The graph mostly shows it. Where it does not, as with NumPy code, each batch is checked.
    """
    if tf.executing_eagerly():
        return after
    problem = (
        f"{name} moves, mixes or relabels y, but its weights (from sample_weight, class_weight, "
        f"ignore_label or padding) would stay as they were. {_TAKE_WEIGHT[name.split('[')[0]]}"
    )
    sizes = weight.shape.as_list()
    axes = 1 + max(axis for axis, size in enumerate(sizes) if size != 1 or not axis)
    leaves = tf.nest.flatten(after)
    flows = follow(before, leaves)
    if any(flow and min(flow.moved, default=axes) < axes for flow in flows):
        raise ValueError(problem)
    if took_weight:  # Whatever else happened, the hook's author has seen to the weights.
        return after
    for place, (leaf, flow) in enumerate(zip(leaves, flows, strict=True)):
        matters = flow or ((label.by_class or axes > 1) and len(leaves) == 1)
        if leaf is before or not (matters and isinstance(leaf, tf.Tensor)):
            continue
        # No function of y alone has a reason to mix rows.
        unsure = not flow or (flow.known < axes and (axes > 1 or name == "augment"))
        if unsure or (label.by_class and flow and flow.changed):
            fits = _corresponds(label, before, leaf, axes, exact=name == "augment")
            if axes == 1 and label.axes > 1 and not label.by_class:
                fits |= _same_totals(before, leaf)
            with asserting(fits, problem):
                leaves[place] = tf.identity(leaf)
    return tf.nest.pack_sequence_as(after, leaves)


def _corresponds(
    label: LabelTraits, before: Tensor, after: Tensor, axes: int, exact: bool
) -> Tensor:
    """Whether each label is where it was, if perhaps cast, scaled, smoothed or made one-hot."""
    if min(before.shape.rank, after.shape.rank) < axes:
        return tf.constant(False)
    places = tf.shape(before)[:axes]
    same_places = tf.reduce_all(places == tf.shape(after)[:axes])
    if tf.string in (before.dtype, after.dtype):
        return same_places
    widths = [tensor.shape[axes:].num_elements() for tensor in (before, after)]
    classes = label.by_class or bool(label.n_classes)
    if widths[0] != widths[1] and not (classes or widths[0] == 1):
        return same_places

    def compare() -> Tensor:
        old, new = (
            tf.cast(tf.reshape(tensor, [tf.reduce_prod(places), width or -1]), tf.float64)
            for tensor, width in zip((before, after), widths, strict=True)
        )
        if widths[0] == widths[1] and not (classes and widths[0] == label.n_classes):
            return _same_classes(old, new, exact) if label.by_class else _same_order(old, new)
        # Smoothing lowers the peaks of all one-hot rows alike, and mixing does not.
        peaks = [tf.reduce_max(rows, 1, keepdims=True) for rows in (old, new)]
        ids = [
            rows if width == 1 else tf.cast(tf.argmax(rows, 1)[:, None], tf.float64)
            for rows, width in zip((old, new), widths, strict=True)
        ]
        if widths[0] != widths[1]:
            return _same_order(*ids)
        highest = tf.boolean_mask(peaks[1], peaks[0] == tf.reduce_max(peaks[0]))
        level = tf.reduce_max(highest) - tf.reduce_min(highest) < 1e-6
        return level & tf.reduce_all(ids[0] == ids[1])

    return tf.cond(same_places, compare, lambda: tf.constant(False))


def _same_totals(before: Tensor, after: Tensor) -> Tensor:
    """Whether each mask still adds up as it did, as when its pixels only changed places."""
    comparable = (
        min(before.shape.rank, after.shape.rank) > 2 and before.shape[3:] == after.shape[3:]
    )
    if not comparable or tf.string in (before.dtype, after.dtype):
        return tf.constant(False)
    old, new = (tf.reduce_sum(tf.cast(masks, tf.float64), [1, 2]) for masks in (before, after))
    return tf.reduce_all(abs(new - old) <= 1e-9 * abs(old))


def _same_classes(old: Tensor, new: Tensor, exact: bool) -> Tensor:
    """Unless `exact`, classes may be renumbered in their order, as to -1 and 1."""
    same = tf.reduce_all(tf.round(new) == old)
    if exact:
        return same
    return tf.cond(same, lambda: same, lambda: _same_order(old, new) & _same_order(new, old))


def _same_order(old: Tensor, new: Tensor) -> Tensor:
    """Whether each new column is a rising function of the old one."""

    def rises() -> Tensor:
        order = tf.argsort(tf.transpose(old))
        ranked = (tf.gather(tf.transpose(rows), order, batch_dims=1) for rows in (old, new))
        was, now = (columns[:, 1:] - columns[:, :-1] for columns in ranked)
        slack = 1e-6 * tf.reduce_max(abs(new))
        return ~tf.reduce_any((now < -slack) | ((was == 0) & (now > slack)))

    return tf.cond(tf.reduce_all(old == new), lambda: tf.constant(True), rises)
