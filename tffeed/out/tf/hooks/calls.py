"""Call one hook with the parameters that it declares, and check that it returns a batch."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import tensorflow as tf

from tffeed.core.signatures import EXTRAS, signature_of
from tffeed.out.tf.graphs import asserting
from tffeed.out.tf.hooks.lift import invoke
from tffeed.out.tf.hooks.padding import note_padding, padding_of
from tffeed.out.tf.wire import Tensor

_TAKES = {
    "input_map": "x",
    "output_map": "y, or (y, weight)",
    "augment": "x, (x, y) or (x, y, weight)",
}


def call(name: str, hook: Any, extras: Mapping[str, Any], **given: Any) -> Any:
    """What the hook makes of one part of a batch, or a tuple if it is given several."""
    signature, parts = signature_of(hook), tuple(given.values())
    keywords = {key: value for key, value in extras.items() if key in signature.parameters}
    arguments = parts
    if "weight" in given and "weight" in signature.parameters:
        arguments, keywords["weight"] = parts[:-1], parts[-1]
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(
            f"{name} cannot be called: {error}. {_allowed(name)} Give any other parameter a "
            "default, or set it with functools.partial."
        ) from None
    result = invoke(hook, arguments, keywords)
    if len(parts) > 1 and not (isinstance(result, tuple | list) and len(result) == len(parts)):
        raise TypeError(
            f"{name} takes ({', '.join(given)}), and must return the same. {_allowed(name)}"
        )
    return checked(name, parts, result)


def _allowed(name: str) -> str:
    option = name.split("[")[0]
    takes = "x, under a key" if option == "augment" != name else _TAKES[option]
    return f"It may take {takes}, and by name {', '.join(EXTRAS)}."


def checked(name: str, given: Any, result: Any) -> Any:
    """The result, once each of its leaves is sure to have a rank and the batch's rows."""
    inputs, result = tf.nest.flatten(given), _without_lists(result)
    static, untouched = inputs[0].shape[0], set(map(id, inputs))
    problem = f"{name} changed the number of rows in the batch. It must keep every row."
    leaves = [_with_rank(name, leaf) for leaf in tf.nest.flatten(result)]
    unsure = {}
    for place, leaf in enumerate(leaves):
        if static is not None and leaf.shape[0] is not None:
            if leaf.shape[0] != static:
                raise ValueError(f"{problem} It took {static} and gave {leaf.shape[0]}.")
        elif isinstance(leaf, tf.Tensor) and id(leaf) not in untouched:
            unsure[place] = leaf
    if unsure:
        checked = _with_rows_of(inputs[0], list(unsure.values()), problem)
        for place, leaf in zip(unsure, checked, strict=True):
            leaves[place] = tf.ensure_shape(leaf, [static, *leaf.shape[1:]]) if static else leaf
            if padded := padding_of(unsure[place]):
                note_padding(padded._replace(batch=leaves[place]))
    return tf.nest.pack_sequence_as(result, leaves)


def _with_rank(name: str, leaf: Any) -> Any:
    if leaf is None:
        raise TypeError(f"{name} returned None. It must return the batch that it made.")
    if not isinstance(leaf, tf.RaggedTensor | tf.SparseTensor):
        leaf = tf.convert_to_tensor(leaf)
    if not leaf.shape.rank:
        raise ValueError(
            f"{name} lost the batch's rank: it returned the shape {leaf.shape}. Set the shape "
            "with tf.ensure_shape, or wrap NumPy code in tffeed.numpy_hook."
        )
    return leaf


def _with_rows_of(given: Tensor, leaves: list[Tensor], problem: str) -> Any:
    """One check for all leaves: a check for each would take longer to trace than most hooks."""
    shapes = tf.concat([tf.raw_ops.Shape(input=leaf) for leaf in leaves], 0)
    rows = tf.gather(shapes, list(accumulate((leaf.shape.rank for leaf in leaves[:-1]), initial=0)))
    same = tf.reduce_all(tf.equal(rows, tf.shape(given)[0]))
    with asserting(same, problem):
        return tf.identity_n(leaves)


def _without_lists(result: Any) -> Any:
    """tf.data would stack a list of tensors into one."""
    if isinstance(result, Mapping):
        return {key: _without_lists(child) for key, child in result.items()}
    return tuple(map(_without_lists, result)) if isinstance(result, list | tuple) else result
