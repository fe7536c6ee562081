"""Run Keras layers that move pixels or mix rows, so that labels and weights go with the images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tffeed.core.keys import KeyPath, describe, of_role
from tffeed.core.signatures import is_layer, signature_of
from tffeed.encode.outputs import LabelTraits
from tffeed.out.tf.graphs import expanded
from tffeed.out.tf.hooks.masks import lie_alike
from tffeed.out.tf.hooks.pixels import Origins, call_and_trace, channels_first
from tffeed.out.tf.hooks.rows import map_rows
from tffeed.out.tf.wire import Tensor

_FIXED = {"CenterCrop", "Resizing"}
_MIXING = {"CutMix", "MixUp", "Mosaic"}
_RANDOM = {"AugMix", "RandAugment", "RandomCrop", "RandomElasticTransform", "RandomFlip"}
_RANDOM |= {"RandomHeight", "RandomPerspective", "RandomRotation", "RandomShear"}
_RANDOM |= {"RandomTranslation", "RandomWidth", "RandomZoom"}
_OWN_FUNCTION = "Or write a function of (x, y, weight) that changes all three."


def moving_layers(hook: Any, fixed_too: bool) -> list[Any]:
    """The layers in a hook that move pixels or mix rows."""
    names = _RANDOM | _MIXING | (_FIXED if fixed_too else set())
    # Only this private method reaches the layers inside a layer of the user's own.
    return [part for part in hook._flatten_layers() if _is(part, names)] if is_layer(hook) else []


@dataclass
class Layers:
    """One hook's layers at work on a batch, whose leaves they replace."""

    name: str
    leaves: dict[KeyPath, Any]
    traits: Mapping[KeyPath, LabelTraits]
    training: bool
    by_row: bool
    real_rows: Tensor | None  # If the others are filler.

    def run(self, layer: Any, path: KeyPath, value: Any) -> Any:
        """What the layer makes of the part of x at `path`."""
        # As an input_map, a resize or a centre crop leaves the masks to output_map.
        fixed_too = self.name.startswith("augment")
        if not (movers := moving_layers(layer, fixed_too)):
            return self._call(layer, value)
        if _is(layer, {"Sequential", "Pipeline"}):
            for step in layer.layers:
                value = self.run(step, path, value)
            return value
        if movers[0] is not layer or not isinstance(value, tf.Tensor):
            labels = self._label_paths()
            mixes = any(_is(mover, _MIXING) for mover in movers)
            if self.training and labels and (mixes or any(map(self._has_places, labels))):
                raise self._refusal(
                    movers[0],
                    "y cannot follow it inside another layer or model, or on a dict. Pass it "
                    "alone or in a Sequential, and for a dict x as {key: layer}.",
                )
            return self._call(layer, value)
        if value.shape.rank == 3:  # Keras would take the batch for one image.
            axis = 1 if channels_first(layer) else 3
            return tf.squeeze(self.run(layer, path, tf.expand_dims(value, axis)), axis)
        if not self._label_paths() or not (self.training or _is(layer, {"RandomCrop"})):
            return self._call(layer, value)
        if _is(layer, _MIXING):
            return self._mix(layer, path, value)
        return self._move(layer, path, value)

    def _call(self, layer: Any, value: Any) -> Any:
        declared = "training" in signature_of(layer).parameters
        keywords = {"training": self.training} if declared else {}
        return map_rows(layer, (value,), keywords) if self.by_row else layer(value, **keywords)

    def _move(self, layer: Any, path: KeyPath, images: Tensor) -> Tensor:
        if not (masks := self._masks(layer, images)):
            return self._call(layer, images)
        if _is(layer, {"AugMix"}):
            raise self._refusal(layer, "no mask fits a blend of moved images. Use RandAugment.")
        moved, origins = self._traced(layer, images)
        self._follow(layer, path, images, masks, origins)
        return moved

    def _traced(self, layer: Any, images: Tensor) -> tuple[Tensor, Origins]:
        if not self.by_row:
            return call_and_trace(layer, images, self.training)[:2]

        def one(image: Tensor, row: Tensor) -> Any:
            moved, (places, inside), _ = call_and_trace(layer, image[None], self.training)
            return moved[0], places[0] + row * [1, 0, 0], inside[0]

        moved, *origins = map_rows(one, (images, tf.range(tf.shape(images)[0])), {})
        return moved, Origins(*origins)

    def _follow(
        self, layer: Any, path: KeyPath, images: Tensor, masks: list[KeyPath], origins: Origins
    ) -> None:
        leaves, mixes = self.leaves, _is(layer, _MIXING)
        # RandomPerspective has no fill_mode, and Resizing uses its own only if it pads.
        fills = getattr(layer, "fill_mode", None) == "constant" or _is(layer, {"RandomPerspective"})
        fills = fills and getattr(layer, "pad_to_aspect_ratio", True)
        if fills and not of_role(leaves, "weight"):
            for key in self._label_paths():
                ones = tf.ones(tf.shape(images)[:1])
                leaves[_weight(key)] = ones[:, None, None] if key in masks else ones
        for key in masks:
            weight = leaves.get(_weight(key))
            if weight is not None and (fills or mixes or weight.shape[1:].num_elements() != 1):
                weight = expanded(weight, 3)
                shape = tf.concat([tf.shape(leaves[key])[:3], tf.shape(weight)[3:]], 0)
                spread = tf.broadcast_to(weight, shape)
                spread.set_shape([*leaves[key].shape[:3], *weight.shape[3:]])
                leaves[_weight(key)] = origins.move(spread)
        for key in masks + self._like_masks(self._other_inputs(path), masks):
            leaves[key] = origins.move(leaves[key])

    def _mix(self, layer: Any, path: KeyPath, images: Tensor) -> Tensor:
        if self.by_row:
            raise self._refusal(layer, "one row has no other to mix with. Leave out per_row.")
        if (count := self.real_rows) is None:
            return self._mix_all(layer, path, images)
        whole = dict(self.leaves)
        self.leaves |= {key: leaf[:count] for key, leaf in whole.items()}
        mixed = self._mix_all(layer, path, images[:count])
        self.leaves |= {key: _with_filler(self.leaves[key], whole[key], count) for key in whole}
        return _with_filler(mixed, images, count)

    def _mix_all(self, layer: Any, path: KeyPath, images: Tensor) -> Tensor:
        """CutMix and Mosaic move a mask's pixels. Every other label is blended."""
        masks = [] if _is(layer, {"MixUp"}) else self._masks(layer, images)
        blended = [key for key in self._label_paths() if key not in masks]
        others = self._other_inputs(path)
        moved = self._like_masks(others, masks)
        others = [key for key in others if key not in moved]
        for key in blended + others:
            if not self._can_blend(key):
                raise self._refusal(
                    layer,
                    f"{describe(key)} holds ids or text, which cannot be blended. Give classes as "
                    "one-hot rows (n_classes, with one_hot=True), and amounts as floats.",
                )
        # Mixing the rows of an identity matrix shows each row's share in each result.
        shares = tf.eye(tf.shape(images)[0])
        if masks:
            mixed, origins, shares = call_and_trace(layer, images, True, shares)
            self._follow(layer, path, images, masks, origins)
        else:
            result = layer({"images": images, "labels": shares}, training=True)
            mixed, shares = result["images"], result["labels"]
        for key in blended + others:
            weight = self.leaves.get(_weight(key)) if key in blended else None
            self.leaves[key] = _blend_counted(shares, self.leaves[key], weight)
            if weight is not None:
                self.leaves[_weight(key)] = _blend(shares, weight)
        return mixed

    def _can_blend(self, key: KeyPath) -> bool:
        leaf, label = self.leaves[key], self.traits.get(key)
        if label and (label.n_classes or 0) > 2 and leaf.shape[-1] != label.n_classes:
            return False
        return bool(leaf.dtype.is_floating)

    def _masks(self, layer: Any, images: Tensor) -> list[KeyPath]:
        like = tf.transpose(images, [0, 2, 3, 1]) if channels_first(layer) else images
        placed = list(filter(self._has_places, self._label_paths()))
        masks = [key for key in placed if lie_alike(self.leaves[key], like)]
        flat = (like.shape[1:3].num_elements() or -1, like.shape[1:].num_elements() or -1)
        for key in self._label_paths():
            shape, label = self.leaves[key].shape, self.traits.get(key)
            flattened = shape.rank > 1 and shape[1] in flat and not (label and not label.axes)
            if (key in placed or flattened) and key not in masks and not _is(layer, _FIXED):
                raise self._refusal(
                    layer,
                    f"{describe(key)}, of shape {shape[1:]}, is no mask of their height and width, "
                    f"{like.shape[1:3]}, and cannot follow. Give masks the images' size.",
                )
        return masks

    def _like_masks(self, keys: list[KeyPath], masks: list[KeyPath]) -> list[KeyPath]:
        return [key for key in keys if masks and lie_alike(self.leaves[key], self.leaves[masks[0]])]

    def _has_places(self, key: KeyPath) -> bool:
        """Whether a label may be a mask, boxes or points, unlike a one-hot sequence."""
        label = self.traits.get(key)
        sequence = label and label.n_classes and label.axes < 2
        return bool(self.leaves[key].shape.rank > (3 if sequence else 2))

    def _label_paths(self) -> list[KeyPath]:
        return of_role(self.leaves, "y")

    def _other_inputs(self, path: KeyPath) -> list[KeyPath]:
        return [key for key in of_role(self.leaves, "x") if key[: len(path)] != path]

    def _refusal(self, layer: Any, reason: str) -> ValueError:
        kind = type(layer).__name__
        return ValueError(f"{self.name} changes images with {kind}, but {reason} {_OWN_FUNCTION}")


def _is(layer: Any, names: set[str]) -> bool:
    return any(base.__name__ in names for base in type(layer).__mro__)


def _weight(label: KeyPath) -> KeyPath:
    return ("weight", *label[1:])


def _blend(shares: Tensor, batch: Tensor) -> Tensor:
    rows = tf.reshape(batch, [tf.shape(batch)[0], -1])
    blended = tf.reshape(tf.cast(shares, batch.dtype) @ rows, tf.shape(batch))
    return tf.ensure_shape(blended, batch.shape)


def _blend_counted(shares: Tensor, labels: Tensor, weight: Tensor | None) -> Tensor:
    """A label of weight 0 must not reach the loss by way of another row."""
    if weight is None:
        return _blend(shares, labels)
    counts = expanded(tf.cast(weight != 0, labels.dtype), labels.shape.rank)
    if counts.shape.rank > labels.shape.rank:
        counts = counts[..., 0]
    return tf.math.divide_no_nan(_blend(shares, labels * counts), _blend(shares, counts))


def _with_filler(real: Tensor, whole: Tensor, count: Tensor) -> Tensor:
    filler = expanded(tf.cast(whole[count:], real.dtype), real.shape.rank)
    filler = tf.broadcast_to(filler, tf.concat([tf.shape(filler)[:1], tf.shape(real)[1:]], 0))
    return tf.ensure_shape(tf.concat([real, filler], 0), [whole.shape[0], *real.shape[1:]])
