"""The graph side of `per_row`: each row without its padding, and the results padded again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import tensorflow as tf

from tffeed.core.machine import cores
from tffeed.core.pad import ROUNDED_LENGTHS, Pad
from tffeed.out.tf.hooks import draws
from tffeed.out.tf.hooks.flow import follow, made_by_rows
from tffeed.out.tf.hooks.lift import asserting, invoke, unconverted
from tffeed.out.tf.wire import Tensor


class Padded(NamedTuple):
    batch: Tensor
    lengths: Tensor
    pad: Pad


_padded: ContextVar[list[Padded]] = ContextVar("padded")


@contextmanager
def knowing(padded: list[Padded]) -> Iterator[None]:
    """Tell every `per_row` that runs meanwhile, however deep in a hook, where the padding is."""
    token = _padded.set(padded)
    try:
        yield
    finally:
        _padded.reset(token)


def padding_of(batch: Tensor) -> Padded | None:
    """The padding of this very tensor, if it came from the feeder or from `per_row`."""
    return next((padded for padded in _padded.get([]) if padded.batch is batch), None)


def note_padding(padded: Padded) -> None:
    _padded.get([]).append(padded)


@unconverted
def map_rows(
    function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    by_row = {"weight": keywords.pop("weight")} if "weight" in keywords else {}
    paddings = list(map(_inherited_padding, tf.nest.flatten((arguments, by_row))))
    seeds, drawing = {}, draws.by_row()
    count = tf.shape(tf.nest.flatten(arguments)[0])[0]
    if "seed" in keywords:
        seeds["seed"] = tf.random.stateless_uniform(
            [count, 2], keywords.pop("seed"), 0, 2**30, tf.int32
        )

    def call(row: Any) -> Any:
        with knowing([]), drawing(row[3]):
            result = invoke(function, row[0], row[1] | row[2] | keywords)
        return tf.nest.map_structure(tf.convert_to_tensor, result)

    rows = arguments, by_row, seeds, tf.range(count)
    inputs = tf.nest.flatten(rows)
    lengths = {place: padded.lengths for place, padded in enumerate(paddings) if padded}

    def unpadded(leaves: list[Tensor], ends: dict[int, Tensor]) -> Any:
        cut = list(leaves)
        for at, padded in enumerate(paddings):
            cut[at] = _steps(cut[at], ends[at], padded.pad) if padded else cut[at]
        return tf.nest.pack_sequence_as(rows, cut)

    eager, traced = tf.executing_eagerly(), None
    if eager:
        first = call(unpadded(*tf.nest.map_structure(lambda leaf: leaf[0], (inputs, lengths))))
    else:
        shapes = [
            [None, *leaf.shape[2:]] if at in lengths else leaf.shape[1:]
            for at, leaf in enumerate(inputs)
        ]
        dtypes = [leaf.dtype for leaf in inputs]
        specs = tf.nest.pack_sequence_as(rows, list(map(tf.TensorSpec, shapes, dtypes)))
        traced = tf.function(call, autograph=False).get_concrete_function(specs)
        first = traced.structured_outputs
    examples = tf.nest.flatten(first)
    varies = [eager or not leaf.shape.is_fully_defined() for leaf in examples]
    varies = [v and bool(leaf.shape.rank) for v, leaf in zip(varies, examples, strict=True)]

    likes = {at: _padding_for(at, paddings, traced) for at, v in enumerate(varies) if v}
    # A result whose first axis is fixed has no steps to lay out.
    steps = {
        at: own for at, own in likes.items() if own and (eager or examples[at].shape[0] is None)
    }

    @unconverted
    def one_row(row: Any) -> list[Any]:
        made = tf.nest.flatten((traced or call)(unpadded(*row)))
        for at, like in steps.items():
            made[at] = (
                _steps(made[at], like.pad.length, like.pad) if like.pad.truncate else made[at]
            )
        leaves = zip(made, varies, strict=True)
        return [(tf.reshape(leaf, [-1]), tf.shape(leaf)) if v else leaf for leaf, v in leaves]

    signature = [
        (tf.RaggedTensorSpec([None], leaf.dtype, 0), tf.int32) if v else leaf.dtype
        for leaf, v in zip(examples, varies, strict=True)
    ]
    parallel = 1 if eager else 2 * cores()
    results = tf.map_fn(
        one_row, (inputs, lengths), fn_output_signature=signature, parallel_iterations=parallel
    )
    repadded = {}
    for place, example in enumerate(examples):
        if varies[place]:
            flat, shapes = results[place]
            pad = None if (like := likes[place]) is None else like.pad
            if pad and place in steps:
                repadded[place] = shapes[:, 0], pad
            elif pad:
                pad = Pad(pad.value)
            width = _width(shapes[:, 0], like if place in steps else None)
            results[place] = _stacked(flat.flat_values, shapes, example.shape.rank, pad, width)
            if not eager:
                first_axis = (pad and pad.static_length) or example.shape[0]
                results[place].set_shape([inputs[0].shape[0], first_axis, *example.shape[1:]])
    if traced:
        results = made_by_rows(results, inputs, traced)
    for place, (ends, pad) in repadded.items():
        note_padding(Padded(results[place], ends, pad))
    return tf.nest.pack_sequence_as(first, results)


def real_steps(lengths: Tensor, width: Tensor, pad: Pad) -> Tensor:
    real = tf.sequence_mask(lengths, width)
    return real if pad.side == "right" else real[:, ::-1]


def _steps(row: Tensor, count: Tensor, pad: Pad) -> Tensor:
    """At most so many steps, from the side that is not padded."""
    return row[:count] if pad.side == "right" else row[tf.maximum(tf.shape(row)[0] - count, 0) :]


def _width(lengths: Tensor, like: Padded | None) -> Tensor:
    """What rows of these lengths are padded to."""
    longest = tf.reduce_max(lengths)
    if like is None or like.pad.length in (None, "longest"):
        return longest
    if like.pad.static_length:
        problem = (
            "per_row's function returned a row that is longer than the length of its Pad. Raise "
            "that, or pass truncate=True."
        )
        with asserting(longest <= like.pad.length, problem):
            return tf.maximum(longest, like.pad.length)
    before, lengths = tf.shape(like.batch)[1], tf.constant(ROUNDED_LENGTHS, tf.int32)
    rounded = tf.reduce_min(tf.where(lengths >= longest, lengths, lengths[-1]))
    return tf.where(longest <= before, tf.minimum(rounded, before), rounded)


def _padding_for(place: int, paddings: list[Padded | None], traced: Any) -> Padded | None:
    """A result is padded like the input that it is made of, and at best has the place of."""

    def likeness(at: int) -> tuple[bool, bool]:
        made_of = traced and follow(traced.graph.inputs[at], traced.graph.outputs)[place]
        return bool(made_of), at == place

    padded = [at for at, padding in enumerate(paddings) if padding]
    return paddings[max(padded, key=likeness)] if padded else None


def _inherited_padding(batch: Tensor) -> Padded | None:
    """Padding stays where it was through functions of whole batches that move no step."""
    if (own := padding_of(batch)) or tf.executing_eagerly():
        return own
    for padded in reversed(_padded.get([])):
        if batch.shape[1:2].as_list() not in ([None], [padded.pad.static_length]):
            continue
        if padded.batch.graph is batch.graph and (flow := follow(padded.batch, [batch])[0]):
            problem = (
                "per_row cannot tell these rows from their padding, since an earlier function "
                "moved or cut the steps of the whole batch. Put that function in per_row too."
            )
            if flow.moved & {0, 1}:
                raise ValueError(problem)
            same = tf.shape(batch)[1] == tf.shape(padded.batch)[1]
            with asserting(same, problem):
                return Padded(batch, tf.identity(padded.lengths), padded.pad)
    return None


def _stacked(values: Tensor, shapes: Tensor, rank: int, like: Pad | None, width: Tensor) -> Tensor:
    """Flattened rows of the given shapes as one batch."""
    largest = tf.reduce_max(shapes, 0)
    if like is None:
        problem = (
            "per_row's function returned rows of differing shapes. Make it return one shape, or "
            "give the feeder rows of varying length and a pad_value."
        )
        same = tf.reduce_all(shapes == largest)
        with asserting(same, problem):
            return tf.reshape(values, [tf.shape(shapes)[0], *tf.unstack(largest, rank)])
    real = real_steps(shapes[:, 0], width, like)
    for axis in range(1, rank):
        within = tf.sequence_mask(shapes[:, axis], largest[axis])
        real = real[..., None] & within[(slice(None), *[None] * axis)]
    text = values.dtype == tf.string
    value = like.value if isinstance(like.value, str | bytes) == text else "" if text else 0
    pad = tf.constant([value]) if text else tf.cast(tf.constant([value], tf.float64), values.dtype)
    counts = tf.reshape(tf.cumsum(tf.cast(tf.reshape(real, [-1]), tf.int32)), tf.shape(real))
    return tf.gather(tf.concat([pad, values], 0), tf.where(real, counts, 0))
