"""The graph side of `per_row`: each row without its padding, and the results padded again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import tensorflow as tf

from tffeed.core.machine import cores
from tffeed.out.tf import draws
from tffeed.out.tf.flow import follow, made_by_rows
from tffeed.out.tf.lift import asserting, invoke, unconverted
from tffeed.out.tf.wire import Tensor


class Padded(NamedTuple):
    batch: Tensor
    lengths: Tensor
    value: Any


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
        cut = [leaf[: ends[at]] if at in ends else leaf for at, leaf in enumerate(leaves)]
        return tf.nest.pack_sequence_as(rows, cut)

    eager, traced = tf.executing_eagerly(), None
    if eager:
        first = call(unpadded(*tf.nest.map_structure(lambda leaf: leaf[0], (inputs, lengths))))
    else:
        specs = tf.nest.map_structure(lambda leaf: tf.TensorSpec(leaf.shape[1:], leaf.dtype), rows)
        traced = tf.function(call, autograph=False).get_concrete_function(specs)
        first = traced.structured_outputs
    examples = tf.nest.flatten(first)
    varies = [eager or not leaf.shape.is_fully_defined() for leaf in examples]
    varies = [v and bool(leaf.shape.rank) for v, leaf in zip(varies, examples, strict=True)]

    @unconverted
    def one_row(row: Any) -> list[Any]:
        leaves = zip(tf.nest.flatten((traced or call)(unpadded(*row))), varies, strict=True)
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
            like = _padding_for(place, paddings, traced)
            results[place] = _stacked(flat.flat_values, shapes, example.shape.rank, like)
            if not eager:
                results[place].set_shape([inputs[0].shape[0], *example.shape])
            if like and (eager or example.shape[0] is None):
                repadded[place] = shapes[:, 0], like.value
    if traced:
        results = made_by_rows(results, inputs, traced)
    for place, (ends, value) in repadded.items():
        note_padding(Padded(results[place], ends, value))
    return tf.nest.pack_sequence_as(first, results)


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
    if batch.shape[1:2].as_list() != [None]:
        return None
    for padded in reversed(_padded.get([])):
        if padded.batch.graph is batch.graph and (flow := follow(padded.batch, [batch])[0]):
            problem = (
                "per_row cannot tell these rows from their padding, since an earlier function "
                "moved or cut the steps of the whole batch. Put that function in per_row too."
            )
            if flow.moved & {0, 1}:
                raise ValueError(problem)
            same = tf.shape(batch)[1] == tf.shape(padded.batch)[1]
            with asserting(same, problem):
                return Padded(batch, tf.identity(padded.lengths), padded.value)
    return None


def _stacked(values: Tensor, shapes: Tensor, rank: int, like: Padded | None) -> Tensor:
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
    real = tf.constant(True)
    for axis in range(rank):
        within = tf.sequence_mask(shapes[:, axis], largest[axis])
        real = real[..., None] & within[(slice(None), *[None] * axis)]
    text = values.dtype == tf.string
    value = like.value if isinstance(like.value, str | bytes) == text else "" if text else 0
    pad = tf.constant([value]) if text else tf.cast(tf.constant([value], tf.float64), values.dtype)
    counts = tf.reshape(tf.cumsum(tf.cast(tf.reshape(real, [-1]), tf.int32)), tf.shape(real))
    return tf.gather(tf.concat([pad, values], 0), tf.where(real, counts, 0))
