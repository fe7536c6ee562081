"""Small tools for building graphs, and for looking into them."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from tffeed.out.tf.wire import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def unconverted(function: F) -> F:
    kept_from_autograph: F = tf.autograph.experimental.do_not_convert(function)
    return kept_from_autograph


def asserting(condition: Tensor, *problem: str | Tensor) -> Any:
    """The ops that are made in this context run only if the condition holds."""
    return tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=list(problem))])


def expanded(tensor: Tensor, rank: int) -> Tensor:
    """With last axes of 1 up to this rank, so that it broadcasts from the front."""
    return tensor[(..., *[None] * (rank - tensor.shape.rank))]


def has_op(graph: Any, word: str) -> bool:
    """Whether the type of an op has this word, in the graph or in a function that it calls."""
    whole = graph.as_graph_def()
    nodes = [*whole.node, *(node for own in whole.library.function for node in own.node_def)]
    return any(word in node.op for node in nodes)
