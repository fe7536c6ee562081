"""Which tensors of a batch are padded, and where, as the batch goes through the hooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import tensorflow as tf

from tffeed.core.pad import Pad
from tffeed.out.tf.graphs import asserting
from tffeed.out.tf.hooks.flow import follow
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


def inherited_padding(batch: Tensor) -> Padded | None:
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


def real_steps(lengths: Tensor, width: Tensor, pad: Pad) -> Tensor:
    real = tf.sequence_mask(lengths, width)
    return real if pad.side == "right" else real[:, ::-1]
