"""A tf.data pipeline that pulls whole blocks from Python and cuts them into batches.

It is built from `tf.raw_ops`, because `from_generator` traces anew for every dataset, checks
and casts each element in Python, and ties the generator's life to a callback's.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import tensorflow as tf

from tffeed.encode.outputs import Slot
from tffeed.tf import passes, wire
from tffeed.tf.wire import Tensor

Dataset = Any

_to_variant, _from_variant = tf.data.experimental.to_variant, tf.data.experimental.from_variant
_HANDLE = tf.TensorSpec([], tf.int64)

# A dataset that is built inside a graph outlives its Python object.
_held_by_graph: "weakref.WeakKeyDictionary[Any, list[Any]]" = weakref.WeakKeyDictionary()


class _Program:
    """The traced functions for one set of slots. They hold no data, so datasets share them."""

    def __init__(self, slots: tuple[Slot, ...], one_by_one: bool) -> None:
        self._slots, self._one_by_one = slots, one_by_one
        self._block = wire.block_specs(slots)
        self._open = _trace(lambda at: tf.numpy_function(passes.open_pass, [at], tf.int64), _HANDLE)
        self._close = _trace(
            lambda at: tf.numpy_function(passes.close_pass, [at], tf.int64), _HANDLE
        )
        self._same = _trace(lambda handle: handle, _HANDLE)
        self._next = _trace(self._receive, _HANDLE)
        self._padded = any(slot.padded for slot in slots)
        if one_by_one:
            self._has_rows = _trace(lambda *block: block[-1], *self._block, _FLAG)
            self._cut = _trace(self._only_batch, *self._block, _FLAG)
        else:
            self._cut = _trace(self._batches, *self._block)

    def batches(self, token: int, specs: Sequence[Any], prefetch: bool) -> Tensor:
        block = [*self._block, _FLAG] if self._one_by_one else self._block
        # The generator only owns the pass, and repeats its handle. The map fetches the blocks on
        # the calling thread, so that waiting for one never holds a thread that the model needs.
        handles = tf.raw_ops.GeneratorDataset(
            init_func_other_args=[tf.constant(token, tf.int64)],
            next_func_other_args=[],
            finalize_func_other_args=[],
            init_func=_use(self._open),
            next_func=_use(self._same),
            finalize_func=_use(self._close),
            **_outputs([_HANDLE]),
        )
        blocks = _map(handles, self._next, [], block)
        if prefetch:
            blocks = tf.raw_ops.PrefetchDataset(
                input_dataset=blocks, buffer_size=1, **_outputs(block)
            )
        if self._one_by_one:
            blocks = tf.raw_ops.FilterDataset(
                input_dataset=blocks,
                other_arguments=[],
                predicate=_use(self._has_rows),
                **_outputs(block),
            )
            return _map(blocks, self._cut, [], specs)
        return tf.raw_ops.FlatMapDataset(
            input_dataset=blocks, other_arguments=[], f=_use(self._cut), **_outputs(specs)
        )

    def _receive(self, handle: Tensor) -> list[Tensor]:
        block = wire.receive(passes.next_block, handle, self._slots)
        return [*block, block[1] > 0] if self._one_by_one else block

    def _only_batch(self, *flagged: Tensor) -> list[Tensor]:
        if self._padded:
            return wire.batch_of(flagged[:-1], tf.constant(0, tf.int64), self._slots)
        return list(flagged[2:-1])

    def _batches(self, size: Tensor, count: Tensor, *values: Tensor) -> Tensor:
        if not self._padded:
            return _to_variant(tf.data.Dataset.from_tensors(values).rebatch(size))
        cut = _trace(
            lambda at, *block: wire.batch_of(block, at, self._slots), _HANDLE, *self._block
        )
        specs = [
            tf.TensorSpec([None, *slot.shape], wire.tensor_dtype(slot)) for slot in self._slots
        ]
        return _map(_to_variant(tf.data.Dataset.range(count)), cut, [size, count, *values], specs)


_FLAG = tf.TensorSpec([], tf.bool)
_shared_program = lru_cache(maxsize=64)(_Program)


def pull(
    opener: passes.Opener, slots: Sequence[Slot], spec: Any, one_by_one: bool, prefetch: bool
) -> Dataset:
    """A dataset of `spec`, whose leaves are the slots. With `one_by_one`, a block is a batch."""
    anonymous = tuple(slot._replace(path=()) for slot in slots)
    eager = tf.executing_eagerly()
    with tf.device("CPU"):
        program = (_shared_program if eager else _Program)(anonymous, one_by_one)
        dataset = _from_variant(
            program.batches(opener.token, tf.nest.flatten(spec), prefetch), spec
        )
    dataset._tffeed_holds = opener, program
    if not eager:
        _held_by_graph.setdefault(tf.compat.v1.get_default_graph(), []).append(opener)
    return dataset


def _trace(function: Callable[..., Any], *specs: Any) -> Any:
    def traced(*tensors: Tensor) -> Any:
        return function(*tensors)

    # With this attribute tf.data runs a function as it is, on its own device. Placing and
    # optimising these few ops would cost 20 ms at the start of every pass.
    attributes = {"experimental_ints_on_device": True}
    plain = tf.function(traced, autograph=False, experimental_attributes=attributes)
    return plain.get_concrete_function(*specs)


def _use(function: Any) -> Any:
    if not tf.executing_eagerly():
        function.add_to_graph(tf.compat.v1.get_default_graph())
    return function


def _map(dataset: Tensor, function: Any, arguments: list[Tensor], specs: Sequence[Any]) -> Tensor:
    # Handing a few cheap ops to another thread takes longer than running them.
    return tf.raw_ops.MapDataset(
        input_dataset=dataset,
        other_arguments=arguments,
        f=_use(function),
        use_inter_op_parallelism=False,
        preserve_cardinality=False,  # StopIteration in the function ends the data.
        **_outputs(specs),
    )


def _outputs(specs: Sequence[Any]) -> dict[str, Any]:
    return {"output_types": [s.dtype for s in specs], "output_shapes": [s.shape for s in specs]}
