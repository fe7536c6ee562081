"""Call the user's hooks on a batch of tensors, each with the parameters that it declares."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, product
from typing import Any

import tensorflow as tf

from tffeed.core.errors import suggestion
from tffeed.core.keys import ROLES, KeyPath, flatten, flatten_roles, rebuild
from tffeed.core.signatures import (
    EXTRAS,
    n_required,
    parameters,
    parts_taken,
    signature_of,
    takes_weight,
)
from tffeed.out.tf.hooks.alignment import check_turned_alike, still_weighed
from tffeed.out.tf.hooks.draws import drawing_from, has_random_layers
from tffeed.out.tf.hooks.layers import Layers, moving_layers
from tffeed.out.tf.hooks.lift import asserting, invoke
from tffeed.out.tf.hooks.rows import Padded, knowing, note_padding, padding_of, real_steps
from tffeed.out.tf.wire import Tensor
from tffeed.run.request import Request

_TAKES = {
    "input_map": "x",
    "output_map": "y, or (y, weight)",
    "augment": "x, (x, y) or (x, y, weight)",
}


def need_stamp(request: Request) -> bool:
    hooks = flatten(request.hooks, ()).values() if request.hooks else ()
    return any(
        {"epoch", "seed"} & parameters(hook).keys() or has_random_layers(_inside(hook))
        for hook in filter(callable, hooks)
    )


def apply_hooks(request: Request, raw: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """x, y and weight after the hooks. `raw` holds them, and the notes that came along."""
    batch, hooks = _Batch(request, raw), request.hooks
    leaves = flatten_roles(batch.x, batch.y, batch.weight)
    padded = [
        Padded(leaves[path], raw["lengths"][:, place], pad)
        for place, (path, pad) in enumerate(request.outputs.pad_values().items())
    ]
    with knowing(padded), drawing_from(batch.seed):
        batch.map_x("input_map", hooks.get("input_map"))
        if batch.y is not None:
            batch.map_y(hooks.get("output_map"))
            if _draws_at_random():  # A fixed flip may be what lines x up with y.
                mapped = batch.x, batch.y
                _check_turns("input_map or output_map", (raw["x"], raw["y"]), mapped, True)
        for hook in hooks.get("augment", ()):
            batch.augment(hook)
            batch.renew_seed()
    return batch.x, batch.y, batch.weight


class _Batch:
    """A batch on its way through the hooks."""

    def __init__(self, request: Request, raw: Mapping[str, Any]) -> None:
        self.x, self.y, self.weight = map(raw.get, ROLES)
        self._labels = request.outputs.traits(filler=request.policy == "pad")
        self._training = request.mode == "train"
        self._extras: dict[str, Any] = {"training": self._training}
        self.seed = None
        if "stamp" in raw:
            stamp = raw["stamp"][0]
            self.seed = tf.cast(stamp[:2], tf.int32)
            self._extras |= {"seed": self.seed, "epoch": stamp[2]}
        filler = raw.get("filler")
        self._real_rows = None if filler is None else tf.shape(filler)[0] - filler[0]

    def map_x(self, option: str, hooks: Any) -> None:
        for name, path, hook in _by_key(option, ("x",), hooks, self.x):
            given, layer = _at(self.x, path), _inside(hook)
            if moving_layers(layer, option == "augment"):
                leaves = flatten_roles(self.x, self.y, self.weight)
                by_row = layer is not hook
                layers = Layers(name, leaves, self._labels, self._training, by_row, self._real_rows)
                result = _checked(name, given, layers.run(layer, path, given))
                self.x, self.y, self.weight = (rebuild(leaves, role) for role in ROLES)
            else:
                result = _checked(name, given, _call(name, hook, (given,), self._extras))
                if option == "augment":
                    _check_turns(name, (given, self.y), (result, self.y), sees_y=False)
            self.x = _replaced(self.x, path, result)

    def map_y(self, hooks: Any) -> None:
        for name, path, hook in _by_key("output_map", ("y",), hooks, self.y):
            if self._training and (movers := moving_layers(_inside(hook), fixed_too=False)):
                raise ValueError(
                    f"{name} would change y with {type(movers[0]).__name__}, but not x. Pass the "
                    "layer as augment, where masks and weights follow their images."
                )
            given, weight = _at(self.y, path), None
            if takes_weight(hook):
                result, weight = self._several(name, hook, y=given, weight=_at(self.weight, path))
            else:
                result = _checked(name, given, _call(name, hook, (given,), self._extras))
            self._settle(name, hook, path, given, result, weight)

    def augment(self, hook: Any) -> None:
        takes = parts_taken(hook)
        if self.y is None and n_required(hook) > 1:
            raise TypeError("augment takes (x, y), but the feeder has no labels. Take x alone.")
        if self.y is None or takes == ["x"]:
            self.map_x("augment", hook)
            return
        x, y, *weight = self._several("augment", hook, **{r: getattr(self, r) for r in takes})
        _check_turns("augment", (self.x, self.y), (x, y), sees_y=True)
        self.x = x
        self._settle("augment", hook, ("y",), self.y, y, weight[0] if weight else None)

    def renew_seed(self) -> None:
        """Two augmentations with one seed would draw in step."""
        if "seed" in self._extras:
            self._extras["seed"] += (1, 0)

    def _several(self, name: str, hook: Any, **given: Any) -> Any:
        arguments = tuple(given.values())
        result = _call(name, hook, arguments, self._extras, "weight" in given)
        if not isinstance(result, tuple | list) or len(result) != len(given):
            raise TypeError(
                f"{name} takes ({', '.join(given)}), and must return the same. {_allowed(name)}"
            )
        return _checked(name, arguments, tuple(result))

    def _settle(
        self, name: str, hook: Any, path: KeyPath, old: Any, new: Any, new_weight: Any
    ) -> None:
        """Take on the labels that a hook returned, with weights that are right for them."""
        weights = flatten(self.weight, ("y",)) if self.weight is not None else {}
        returned = flatten(new_weight, path) if new_weight is not None else {}
        for key, before in flatten(old, path).items():
            # An output_map may have made several labels of one.
            origin = next((key[:n] for n in range(len(key), 0, -1) if key[:n] in weights), key)
            label, weight = self._labels.get(origin), weights.get(origin)
            if label is None or weight is None:
                continue
            if new_weight is not None and returned.get(origin) is not weight:
                self._labels[origin] = label._replace(weighed=True, by_class=False, by_step=True)
            elif label.weighed:
                after = flatten(new, path).get(key)
                by_row = _inside(hook) is not hook
                fitted = None if label.by_step else _refitted(weight, before, after, by_row)
                if fitted is not None:
                    self.weight = _replaced(self.weight, origin, fitted)
                else:
                    new = still_weighed(name, label, weight, before, new, new_weight is not None)
        self.y = _replaced(self.y, path, new)
        if new_weight is not None:
            self.weight = _replaced(self.weight, path, new_weight)


def _refitted(weight: Tensor, before: Tensor, after: Any, by_row: bool) -> Tensor | None:
    """Weights that only mask padding, for rows that `per_row` has padded anew or summed up."""
    if after is before or not ((old := padding_of(weight)) and isinstance(after, tf.Tensor)):
        return None
    of_row = tf.reduce_sum(weight[:, :1] if old.pad.side == "right" else weight[:, -1:], 1, True)
    if by_row and after.shape[1:].num_elements() == 1:
        return tf.reshape(of_row, [-1])
    if not (padded := padding_of(after)):
        return None
    real = tf.cast(real_steps(padded.lengths, tf.shape(after)[1], padded.pad), weight.dtype)
    fitted = of_row * real[(..., *[None] * (weight.shape.rank - 2))]
    note_padding(Padded(fitted, padded.lengths, replace(padded.pad, value=0)))
    return fitted


def _check_turns(name: str, before: Any, after: Any, sees_y: bool) -> None:
    old, new = flatten_roles(*before), flatten_roles(*after)
    xs, ys = ([key for key in old if key[0] == role and key in new] for role in ("x", "y"))
    for x, y in product(xs, ys):
        check_turned_alike(name, (old[x], new[x]), (old[y], new[y]), sees_y)


def _draws_at_random() -> bool:
    ops = () if tf.executing_eagerly() else tf.compat.v1.get_default_graph().get_operations()
    return any("Random" in op.type for op in ops)


def _inside(hook: Any) -> Any:
    """What `per_row` was given, or else the hook itself."""
    return getattr(hook, "row_function", hook)


def _allowed(name: str) -> str:
    option = name.split("[")[0]
    takes = "x, under a key" if option == "augment" != name else _TAKES[option]
    return f"It may take {takes}, and by name {', '.join(EXTRAS)}."


def _call(
    name: str, hook: Any, arguments: tuple[Any, ...], extras: dict[str, Any], weighed: bool = False
) -> Any:
    signature = signature_of(hook)
    keywords = {key: value for key, value in extras.items() if key in signature.parameters}
    if weighed and "weight" in signature.parameters:
        arguments, keywords["weight"] = arguments[:-1], arguments[-1]
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(
            f"{name} cannot be called: {error}. {_allowed(name)} Give any other parameter a "
            "default, or set it with functools.partial."
        ) from None
    return invoke(hook, arguments, keywords)


def _by_key(name: str, path: KeyPath, hook: Any, value: Any) -> list[tuple[str, KeyPath, Any]]:
    """Each function in a dict of hooks, with its name and the path of its data."""
    if not isinstance(hook, Mapping):
        return [] if hook is None else [(name, path, hook)]
    if not isinstance(value, dict | tuple):
        raise TypeError(f"{name} is a dict of hooks, but its data has no keys. Pass one function.")
    keys = {str(key): key for key in (value if isinstance(value, dict) else range(len(value)))}
    hooks = {str(key): child for key, child in hook.items()}
    for key in hooks.keys() - keys.keys():
        raise ValueError(
            f"{name} has the key {key!r}, which its data lacks. {suggestion(key, keys)}"
        )
    return [
        found
        for text, key in keys.items()
        for found in _by_key(f"{name}[{text!r}]", (*path, key), hooks.get(text), value[key])
    ]


def _at(tree: Any, path: KeyPath) -> Any:
    for key in path[1:]:
        tree = tree[key]
    return tree


def _replaced(tree: Any, path: KeyPath, part: Any) -> Any:
    if len(path) == 1:
        return part
    key = path[1]
    child = _replaced(tree[key], path[1:], part)
    if isinstance(tree, dict):
        return tree | {key: child}
    return tuple(child if place == key else old for place, old in enumerate(tree))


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
