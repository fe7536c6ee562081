"""Call the user's hooks on a batch of tensors, each with the parameters that it declares."""

import inspect
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

import tensorflow as tf

from tffeed.errors import suggestion
from tffeed.options import Options
from tffeed.signatures import signature_of
from tffeed.tf.lift import EXTRAS, invoke
from tffeed.tf.wire import Tensor


class Hooks:
    def __init__(self, options: Options, training: bool) -> None:
        self._training = training
        self._input_map, self._output_map = options.input_map, options.output_map
        self._augment = options.augment if training else None
        hooks = [self._input_map, self._output_map, self._augment]
        every = [hook for each in hooks for hook in _functions(each)]
        self.need_stamp = any({"epoch", "seed"} & _parameters(hook).keys() for hook in every)
        self.need_weights = "weight" in _takes(self._augment)

    def apply(self, x: Any, y: Any, weight: Any, stamp: Tensor | None) -> tuple[Any, Any, Any]:
        extras: dict[str, Any] = {"training": self._training}
        if stamp is not None:
            extras["seed"] = tf.cast(stamp[:2], tf.int32)
            extras["epoch"] = stamp[2]
        x = _map("input_map", self._input_map, x, extras)
        if y is not None:
            y = _map("output_map", self._output_map, y, extras)
        takes = _takes(self._augment)
        if y is None or takes == ["x"]:
            if y is None and _required(self._augment) > 1:
                raise TypeError("augment takes (x, y), but the feeder has no labels. Take x alone.")
            return _map("augment", self._augment, x, extras), y, weight
        given = (x, y, weight)[: len(takes)]
        result = _call(self._augment, given, extras)
        if not isinstance(result, tuple | list) or len(result) != len(given):
            raise TypeError(f"augment takes ({', '.join(takes)}), and must return the same.")
        x, y, *rest = _checked("augment", given, tuple(result))
        return x, y, rest[0] if rest else weight


def _functions(hook: Any) -> list[Callable[..., Any]]:
    if isinstance(hook, Mapping):
        return [function for child in hook.values() for function in _functions(child)]
    return [] if hook is None else [hook]


def _parameters(hook: Any) -> Mapping[str, inspect.Parameter]:
    return signature_of(hook).parameters


def _positional(hook: Any) -> list[inspect.Parameter]:
    parameters = _parameters(hook).values() if callable(hook) else ()
    return [p for p in parameters if p.kind <= p.VAR_POSITIONAL and p.name not in EXTRAS]


def _required(hook: Any) -> int:
    return sum(p.default is p.empty and p.kind != p.VAR_POSITIONAL for p in _positional(hook))


def _takes(augment: Any) -> list[str]:
    """The parts of a labelled batch that an augment hook asks for."""
    names = _parameters(augment) if callable(augment) else {}
    if "weight" in names or _required(augment) > 2:
        return ["x", "y", "weight"]
    open_ended = any(p.kind == p.VAR_POSITIONAL for p in _positional(augment))
    return ["x", "y"] if "y" in names or _required(augment) > 1 or open_ended else ["x"]


def _call(hook: Any, arguments: tuple[Any, ...], extras: dict[str, Any]) -> Any:
    declared = _parameters(hook)
    keywords = {name: value for name, value in extras.items() if name in declared}
    if len(arguments) == 3 and "weight" in declared:
        arguments, keywords["weight"] = arguments[:-1], arguments[-1]
    return invoke(hook, arguments, keywords)


def _map(name: str, hook: Any, value: Any, extras: dict[str, Any]) -> Any:
    if hook is None:
        return value
    if not isinstance(hook, Mapping):
        return _checked(name, value, _call(hook, (value,), extras))
    if not isinstance(value, dict | tuple):
        raise TypeError(f"{name} is a dict of hooks, but its data has no keys. Pass one function.")
    children = value if isinstance(value, dict) else {str(i): v for i, v in enumerate(value)}
    hooks = {str(key): child for key, child in hook.items()}
    for key in hooks.keys() - children.keys():
        raise ValueError(
            f"{name} has the key {key!r}, which its data lacks. {suggestion(key, children)}"
        )
    mapped = {k: _map(f"{name}[{k!r}]", hooks.get(k), v, extras) for k, v in children.items()}
    return mapped if isinstance(value, dict) else tuple(mapped.values())


def _checked(name: str, given: Any, result: Any) -> Any:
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
    with tf.control_dependencies([tf.raw_ops.Assert(condition=same, data=[problem])]):
        return tf.identity_n(leaves)


def _without_lists(result: Any) -> Any:
    """tf.data would stack a list of tensors into one."""
    if isinstance(result, Mapping):
        return {key: _without_lists(child) for key, child in result.items()}
    return tuple(map(_without_lists, result)) if isinstance(result, list | tuple) else result
