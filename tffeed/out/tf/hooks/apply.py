"""Put a batch of tensors through the user's hooks, in their order and key by key."""

from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

import tensorflow as tf

from tffeed.core.errors import suggestion
from tffeed.core.keys import ROLES, KeyPath, flatten, flatten_roles, rebuild
from tffeed.core.signatures import (
    n_required,
    parameters,
    parts_taken,
    takes_weight,
)
from tffeed.out.tf.graphs import has_op
from tffeed.out.tf.hooks.calls import call, checked
from tffeed.out.tf.hooks.draws import drawing_from, has_random_layers
from tffeed.out.tf.hooks.layers import Layers, moving_layers
from tffeed.out.tf.hooks.masks import check_moved_alike
from tffeed.out.tf.hooks.padding import Padded, knowing
from tffeed.out.tf.hooks.weights import refitted, still_weighed
from tffeed.run.request import Request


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
                given, mapped = (raw["x"], raw["y"]), (batch.x, batch.y)
                check_moved_alike("input_map or output_map", given, mapped, sees_y=True)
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
                result = checked(name, given, layers.run(layer, path, given))
                self.x, self.y, self.weight = (rebuild(leaves, role) for role in ROLES)
            else:
                result = call(name, hook, self._extras, x=given)
                if option == "augment":
                    check_moved_alike(name, (given, self.y), (result, self.y), sees_y=False)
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
                own = _at(self.weight, path)
                result, weight = call(name, hook, self._extras, y=given, weight=own)
            else:
                result = call(name, hook, self._extras, y=given)
            self._settle(name, hook, path, given, result, weight)

    def augment(self, hook: Any) -> None:
        takes = parts_taken(hook)
        if self.y is None and n_required(hook) > 1:
            raise TypeError("augment takes (x, y), but the feeder has no labels. Take x alone.")
        if self.y is None or takes == ["x"]:
            self.map_x("augment", hook)
            return
        given = {role: getattr(self, role) for role in takes}
        x, y, *weight = call("augment", hook, self._extras, **given)
        check_moved_alike("augment", (self.x, self.y), (x, y), sees_y=True)
        self.x = x
        self._settle("augment", hook, ("y",), self.y, y, weight[0] if weight else None)

    def renew_seed(self) -> None:
        """Two augmentations with one seed would draw in step."""
        if "seed" in self._extras:
            self._extras["seed"] += (1, 0)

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
                fitted = None if label.by_step else refitted(weight, before, after, by_row)
                if fitted is not None:
                    self.weight = _replaced(self.weight, origin, fitted)
                else:
                    new = still_weighed(name, label, weight, before, new, new_weight is not None)
        self.y = _replaced(self.y, path, new)
        if new_weight is not None:
            self.weight = _replaced(self.weight, path, new_weight)


def _draws_at_random() -> bool:
    return not tf.executing_eagerly() and has_op(tf.compat.v1.get_default_graph(), "Random")


def _inside(hook: Any) -> Any:
    """What `per_row` was given, or else the hook itself."""
    return getattr(hook, "row_function", hook)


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
    return reduce(getitem, path[1:], tree)


def _replaced(tree: Any, path: KeyPath, part: Any) -> Any:
    if len(path) == 1:
        return part
    key = path[1]
    child = _replaced(tree[key], path[1:], part)
    if isinstance(tree, dict):
        return tree | {key: child}
    return tuple(child if place == key else old for place, old in enumerate(tree))
