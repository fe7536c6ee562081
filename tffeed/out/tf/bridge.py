"""A tf.data pipeline that pulls whole blocks from Python and cuts them into batches.

It is built from `tf.raw_ops`. `from_generator` traces anew for every dataset, checks and casts
each element in Python, and ties the generator's life to a callback's. In TensorFlow 2.22 its op
also changes `malloc` for the whole process, which slows a convolutional model by 40%.
`Dataset.rebatch` adds a map, which takes longer to set up than a small epoch does to run.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, wraps
from typing import Any

import tensorflow as tf

from tffeed.out.tf import passes
from tffeed.out.tf.wire import Tensor, Wire, tensor_dtype
from tffeed.run.request import Request

Dataset = Any

_INT = tf.TensorSpec([], tf.int64)
_FAILED = "The feeder failed, and cannot skip bad data. Remove ignore_errors() to see the cause."

# A dataset that is built inside a graph outlives its Python object.
_held_by_graph: "weakref.WeakKeyDictionary[Any, list[Any]]" = weakref.WeakKeyDictionary()


def pull(opener: passes.Opener, wire: Wire, spec: Any, request: Request) -> Dataset:
    """A dataset of `spec`, whose leaves are the wire's slots."""
    specs, block = tf.nest.flatten(spec), _outputs(wire.specs)
    with tf.device("CPU"):
        token = tf.raw_ops.TensorDataset(
            components=[tf.constant(opener.token, tf.int64)], output_shapes=[[]]
        )
        one_pass = _one_pass(wire)
        blocks = tf.raw_ops.FlatMapDataset(
            input_dataset=token, other_arguments=[], f=one_pass, **block
        )
        if not request.one_shot:
            blocks = tf.raw_ops.PrefetchDataset(input_dataset=blocks, buffer_size=1, **block)
        if request.one_by_one:
            blocks = tf.raw_ops.FilterDataset(
                input_dataset=blocks, other_arguments=[], predicate=_has_rows(wire), **block
            )
            batches = _map(blocks, _only_batch(wire), [], specs)
        else:
            batches = tf.raw_ops.FlatMapDataset(
                input_dataset=blocks, other_arguments=[], f=_batches(wire), **_outputs(specs)
            )
        dataset = tf.data.experimental.from_variant(batches, spec)
    dataset._tffeed_holds = opener, one_pass  # A callback lives as long as its traced function.
    if not tf.executing_eagerly():
        _held_by_graph.setdefault(tf.compat.v1.get_default_graph(), []).append(opener)
    return dataset


def _shared(make: Callable[..., Any]) -> Callable[..., Any]:
    """Traced functions hold no data, so all eager datasets use the same ones."""
    cached = lru_cache(maxsize=64)(make)

    @wraps(make)
    def traced(*key: Any) -> Any:
        if tf.executing_eagerly():
            return cached(*key)
        function = make(*key)
        function.add_to_graph(tf.compat.v1.get_default_graph())
        return function

    return traced


@_shared
def _one_pass(wire: Wire) -> Any:
    """Opens a pass and gives its blocks. The pass is closed when its iterator dies."""
    specs = wire.specs

    def open_pass(token: Tensor) -> Tensor:
        # Unlike any other way in, DLPack lets go of the array as soon as the tensor is freed.
        return tf.experimental.dlpack.from_dlpack(passes.open_pass(int(token)).__dlpack__())

    def blocks(token: Tensor) -> Tensor:
        handle = tf.py_function(open_pass, [token], tf.int64)
        numbers = tf.raw_ops.RangeDataset(start=0, stop=2**62, step=1, **_outputs([_INT]))
        receive = _trace(partial(wire.receive, passes.next_block), _INT, _INT)
        # The map fetches on the calling thread, so waiting never holds one that the model needs.
        received = _map(numbers, receive, [handle], specs, may_end=True)
        cancelled = tf.raw_ops.MapDataset(
            input_dataset=numbers,
            other_arguments=[handle],
            f=_trace(partial(_cancel_if_failed, specs), _INT, _INT),
            **_outputs(specs),
        )
        return tf.raw_ops.ConcatenateDataset(
            input_dataset=received, another_dataset=cancelled, **_outputs(specs)
        )

    return _trace(blocks, _INT)


def _cancel_if_failed(specs: Sequence[Any], number: Tensor, handle: Tensor) -> list[Tensor]:
    """Only a cancellation gets through `ignore_errors()`, and Python cannot raise one.

    A closed queue does, and puts its name in the message.
    """
    failed = tf.numpy_function(passes.end_unless_failed, [handle], tf.bool)
    with tf.control_dependencies([failed]):
        queue = tf.raw_ops.FIFOQueueV2(component_types=[tf.bool], shared_name=_FAILED)
    with tf.control_dependencies([tf.raw_ops.QueueCloseV2(handle=queue)]):
        refused = tf.raw_ops.QueueEnqueueV2(handle=queue, components=[failed])
    with tf.control_dependencies([refused]):
        return [tf.zeros([size or 0 for size in spec.shape], spec.dtype) for spec in specs]


@_shared
def _has_rows(wire: Wire) -> Any:
    return _trace(lambda size, count, has_rows, *values: has_rows, *wire.specs)


@_shared
def _only_batch(wire: Wire) -> Any:
    def only(*block: Tensor) -> Any:
        if not wire.padded:
            return block[3:]
        values, where = wire.cuts(block)
        return wire.batch(values, [each[0] for each in where])

    return _trace(only, *wire.specs)


@_shared
def _batches(wire: Wire) -> Any:
    specs = [tf.TensorSpec([None, *slot.shape], tensor_dtype(slot)) for slot in wire.slots]

    def rebatched(size: Tensor, count: Tensor, has_rows: Tensor, *values: Tensor) -> Tensor:
        whole = tf.raw_ops.TensorDataset(components=values, output_shapes=[s.shape for s in specs])
        return tf.raw_ops.RebatchDatasetV2(
            input_dataset=whole, batch_sizes=size, drop_remainder=False, **_outputs(specs)
        )

    def sliced(*block: Tensor) -> Tensor:
        values, where = wire.cuts(block)
        row = [tf.TensorSpec(each.shape[1:], each.dtype) for each in where]
        rows = tf.raw_ops.TensorSliceDataset(components=where, output_shapes=[s.shape for s in row])
        given = [*row, *map(tf.TensorSpec.from_tensor, values)]
        batch = _trace(lambda *own: wire.batch(own[len(row) :], own[: len(row)]), *given)
        return _map(rows, batch, values, specs)

    return _trace(sliced if wire.padded else rebatched, *wire.specs)


def _trace(function: Callable[..., Any], *specs: Any) -> Any:
    # With this attribute tf.data runs a function as it is, on its own device. Placing and
    # optimising these few ops would cost 20 ms at the start of every pass.
    attributes = {"experimental_ints_on_device": True}
    plain = tf.function(function, autograph=False, experimental_attributes=attributes)
    return plain.get_concrete_function(*specs)


def _map(
    dataset: Tensor,
    function: Any,
    arguments: list[Tensor],
    specs: Sequence[Any],
    may_end: bool = False,
) -> Tensor:
    """With `may_end`, StopIteration in the function ends the data."""
    # Handing a few cheap ops to another thread takes longer than running them. This executor
    # cannot run a graph that was partitioned or compiled, so it gets only functions from _trace.
    return tf.raw_ops.MapDataset(
        input_dataset=dataset,
        other_arguments=arguments,
        f=function,
        use_inter_op_parallelism=False,
        preserve_cardinality=not may_end,
        **_outputs(specs),
    )


def _outputs(specs: Sequence[Any]) -> dict[str, Any]:
    return {"output_types": [s.dtype for s in specs], "output_shapes": [s.shape for s in specs]}
