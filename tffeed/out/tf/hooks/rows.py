"""The graph side of `per_row`: each row without its padding, and the results padded again."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tffeed.core.machine import cores
from tffeed.core.pad import ROUNDED_LENGTHS, Pad
from tffeed.out.tf.graphs import asserting, unconverted
from tffeed.out.tf.hooks import draws
from tffeed.out.tf.hooks.flow import follow, made_by_rows
from tffeed.out.tf.hooks.lift import invoke
from tffeed.out.tf.hooks.padding import Padded, inherited_padding, knowing, note_padding, real_steps
from tffeed.out.tf.wire import Tensor


@unconverted
def map_rows(
    function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    weights = {"weight": keywords.pop("weight")} if "weight" in keywords else {}
    count, seeds = tf.shape(tf.nest.flatten(arguments)[0])[0], {}
    if "seed" in keywords:
        seeds["seed"] = tf.random.stateless_uniform(
            [count, 2], keywords.pop("seed"), 0, 2**30, tf.int32
        )
    rows, drawing = _Rows((arguments, weights), (seeds, tf.range(count))), draws.by_row()

    def call(row: Any) -> Any:
        (own, weight), (seed, number) = row
        with knowing([]), drawing(number):
            result = invoke(function, own, weight | seed | keywords)
        return tf.nest.map_structure(tf.convert_to_tensor, result)

    if tf.executing_eagerly():
        traced, example = None, call(rows.first())
    else:
        traced = tf.function(call, autograph=False).get_concrete_function(rows.specs())
        example = traced.structured_outputs
    results = [_Result(leaf, at, rows, traced) for at, leaf in enumerate(tf.nest.flatten(example))]

    @unconverted
    def one_row(row: Any) -> list[Any]:
        made = tf.nest.flatten((traced or call)(rows.unpadded(*row)))
        return [result.packed(leaf) for result, leaf in zip(results, made, strict=True)]

    packed = tf.map_fn(
        one_row,
        (rows.leaves, rows.lengths),
        fn_output_signature=[result.signature for result in results],
        parallel_iterations=2 * cores() if traced else 1,
    )
    batches = [result.stacked(own) for result, own in zip(results, packed, strict=True)]
    if traced:
        batches = made_by_rows(batches, rows.leaves, traced)
    for result, own, batch in zip(results, packed, batches, strict=True):
        if like := result.steps_like:
            note_padding(Padded(batch, own[1][:, 0], like.pad))
    return tf.nest.pack_sequence_as(example, batches)


class _Rows:
    """What the loop goes through: the data, which may be padded, and what comes beside it."""

    def __init__(self, data: Any, beside: Any) -> None:
        self._structure = data, beside
        self.leaves = tf.nest.flatten(self._structure)
        found = enumerate(map(inherited_padding, tf.nest.flatten(data)))
        self.padded = {at: padded for at, padded in found if padded}
        self.lengths = {at: padded.lengths for at, padded in self.padded.items()}

    def unpadded(self, leaves: list[Tensor], lengths: dict[int, Tensor]) -> Any:
        """One row as the function takes it."""
        cut = {at: _steps(leaves[at], lengths[at], own.pad) for at, own in self.padded.items()}
        whole = [cut.get(at, leaf) for at, leaf in enumerate(leaves)]
        return tf.nest.pack_sequence_as(self._structure, whole)

    def first(self) -> Any:
        row = tf.nest.map_structure(lambda leaf: leaf[0], (self.leaves, self.lengths))
        return self.unpadded(*row)

    def specs(self) -> Any:
        specs = [
            tf.TensorSpec([None, *own.shape[2:]] if at in self.padded else own.shape[1:], own.dtype)
            for at, own in enumerate(self.leaves)
        ]
        return tf.nest.pack_sequence_as(self._structure, specs)

    def padding_for(self, place: int, traced: Any) -> Padded | None:
        """A result is padded like the input that it is made of, and at best has the place of."""

        def likeness(at: int) -> tuple[bool, bool]:
            made_of = traced and follow(traced.graph.inputs[at], traced.graph.outputs)[place]
            return bool(made_of), at == place

        return self.padded[max(self.padded, key=likeness)] if self.padded else None


class _Result:
    """One leaf of what the function returns. If its shape may vary, it leaves the loop flat."""

    def __init__(self, example: Tensor, place: int, rows: _Rows, traced: Any) -> None:
        self._count = rows.leaves[0].shape[0]
        # Outside a graph, one row's sizes say nothing about the next one's.
        self._shape = shape = example.shape if traced else tf.TensorShape([None] * example.ndim)
        self._varies = bool(shape.rank) and not shape.is_fully_defined()
        like = rows.padding_for(place, traced) if self._varies else None
        # A result whose first axis is fixed has no steps to lay out.
        self.steps_like = like if like and shape[0] is None else None
        self._pad = None if like is None else like.pad if self.steps_like else Pad(like.pad.value)
        flat = tf.RaggedTensorSpec([None], example.dtype, 0), tf.int32
        self.signature = flat if self._varies else example.dtype

    def packed(self, row: Tensor) -> Any:
        if (like := self.steps_like) and like.pad.truncate:
            row = _steps(row, like.pad.length, like.pad)
        return (tf.reshape(row, [-1]), tf.shape(row)) if self._varies else row

    def stacked(self, packed: Any) -> Tensor:
        if not self._varies:
            return packed
        (flat, shapes), shape, pad = packed, self._shape, self._pad
        width = _width(shapes[:, 0], self.steps_like)
        batch = _stacked(flat.flat_values, shapes, shape.rank, pad, width)
        batch.set_shape([self._count, (pad and pad.static_length) or shape[0], *shape[1:]])
        return batch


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
