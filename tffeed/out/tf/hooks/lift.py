"""Put the user's code in a graph, with AutoGraph."""

from functools import cache
from typing import Any

import tensorflow as tf


class NeedsSample(Exception):
    """A NumPy function must run once on real data before it can be put in a graph."""


def _invoke(function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)


@cache
def _converting_invoke() -> Any:
    return tf.autograph.to_graph(_invoke)


def invoke(function: Any, arguments: Any, keywords: Any) -> Any:
    """Call the user's code with AutoGraph, as `Dataset.map` does, while ours goes unconverted."""
    call = _invoke if tf.executing_eagerly() else _converting_invoke()
    return call(function, arguments, keywords)
