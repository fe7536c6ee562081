"""Draw rows as the model sees them: images, images beside their masks, or lines."""

import math
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tffeed.core.keys import Array, KeyPath, describe, flatten_roles, of_role
from tffeed.encode.codecs import Classes, Codec, Label
from tffeed.look.captions import caption, ids_of, short, words
from tffeed.out.batch import Batch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MISS = "#c0392b"
_SMALLEST_IMAGE = 8  # A narrower matrix is more likely a few series side by side.


class Sample(NamedTuple):
    row: int
    leaves: dict[KeyPath, Array]

    @classmethod
    def all_of(cls, batch: Batch, most: int) -> list["Sample"]:
        leaves = flatten_roles(batch.x, batch.y, batch.weight)
        return [
            cls(int(batch.index[at]), {path: np.asarray(leaf[at]) for path, leaf in leaves.items()})
            for at in range(min(most, len(batch.index) - batch.pad))
        ]

    def weight(self, label: KeyPath) -> Array | None:
        return self.leaves.get(("weight", *label[1:]))


def plot(
    samples: Sequence[Sample],
    fields: Mapping[KeyPath, Codec],
    labels: Sequence[Label],
    predictions: Mapping[KeyPath, Array] | None,
    series: bool,
) -> "Figure":
    """`series` says that the rows' first axis is time, so they are no images."""
    first = samples[0].leaves
    inputs = of_role(first, "x")
    numeric = [path for path in inputs if first[path].dtype.kind in "biuf"]
    main = max(numeric, key=lambda path: first[path].size, default=None)
    image = main if main and not series and _is_image(first[main]) else None
    size = first[image].shape[:2] if image else None
    masks = [path for path in of_role(first, "y") if first[path].shape[:2] == size]
    known, predictions = {field.path: field for field in labels}, predictions or {}
    panels = 1 + len(masks) + sum(path in predictions for path in masks)
    most_panels = 8 if image and len(samples) > 16 else 4
    across = min(len(samples), max(1, most_panels // panels + (panels > 2)))
    down = math.ceil(len(samples) / across)
    figure = _figure((across * panels * (2 if image else 3), down * 2.2))

    for place, sample in enumerate(samples):
        axes = [
            figure.add_subplot(down, across * panels, place * panels + at + 1)
            for at in range(panels)
        ]
        predicted = {path: values[place] for path, values in predictions.items()}
        if image:
            _draw_image(axes[0], sample.leaves[image])
        elif main and first[main].size > 1:
            _draw_lines(axes[0], sample.leaves[main], fields.get(main))
        else:
            _draw_values(axes[0], {path: sample.leaves[path] for path in inputs})
        beside = iter(axes[1:])
        for path in masks:
            field, truth = known.get(path), sample.leaves[path]
            _draw_mask(
                next(beside), ids_of(truth, field), field, sample.weight(path), describe(path)
            )
            if path in predicted:
                _draw_mask(next(beside), _as_ids(predicted[path], field), field, None, "predicted")
        others = [path for path in of_role(sample.leaves | predicted, "y") if path not in masks]
        captions = [
            caption(at, known.get(at), sample.leaves.get(at), sample.weight(at), predicted.get(at))
            for at in others
        ]
        _set_title(axes[0], captions or [(f"row {sample.row}", False)])
    return figure


def _set_title(axis: Any, captions: list[tuple[str, bool]]) -> None:
    texts, misses = zip(*captions, strict=True)
    side, colour = "left" if axis.texts else "center", _MISS if any(misses) else "black"
    axis.set_title("\n".join(texts), loc=side, fontsize=9, color=colour, parse_math=False)


def _figure(size: tuple[float, float]) -> "Figure":
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError(
            "plot_samples needs matplotlib: install tffeed's extra `plot`."
        ) from error

    class SampleFigure(Figure):
        """Not made by pyplot, which would keep it alive and show it twice."""

        def _repr_png_(self) -> bytes:
            self.savefig(png := BytesIO(), format="png", dpi=80)
            return png.getvalue()

    return SampleFigure(size, layout="constrained")


def _is_image(values: Array) -> bool:
    if values.ndim == 3:
        return int(min(values.shape[0], values.shape[2])) <= 4
    return values.ndim == 2 and min(values.shape) >= _SMALLEST_IMAGE


def _draw_image(axis: Any, values: Array) -> None:
    if values.ndim == 3 and values.shape[2] > 4:
        values = np.moveaxis(values, 0, 2)
    if values.ndim == 3 and values.shape[2] < 3:
        values = values[..., 0]
    if values.ndim == 3 and values.dtype != np.uint8:
        values = values.astype(float)
        low, high = min(np.nanmin(values), 0), max(np.nanmax(values), 1)
        values = (values - low) / (high - low)
    axis.imshow(values, cmap="gray", interpolation="nearest")
    axis.set_axis_off()


def _draw_mask(
    axis: Any, ids: Array, field: Label | None, weight: Array | None, title: str
) -> None:
    ids = ids[..., 0] if ids.ndim == 3 and ids.shape[2] == 1 else ids
    ids = ids.argmax(axis=2) if ids.ndim == 3 and ids.shape[2] > 4 else ids
    if ids.ndim == 3:
        _draw_image(axis, ids)
    else:
        ignored = weight == 0 if weight is not None and weight.shape == ids.shape else False
        limits = {"vmin": 0, "vmax": field.n_classes - 1} if field and field.n_classes else {}
        axis.imshow(
            np.ma.masked_where(ignored, ids), cmap="viridis", interpolation="nearest", **limits
        )
        axis.set_axis_off()
    axis.set_title(title, fontsize=9, parse_math=False)


def _draw_lines(axis: Any, values: Array, field: Codec | None) -> None:
    lines = values.reshape(len(values), math.prod(values.shape[1:])).astype(float)
    axis.plot(lines[:, :32], linewidth=1, marker="." if len(values) <= 32 else None)
    axis.tick_params(labelsize=7)
    if field and field.columns and values.shape == (len(field.columns),) and len(values) <= 16:
        axis.set_xticks(
            range(len(values)), field.columns, rotation=45, ha="right", parse_math=False
        )


def _draw_values(axis: Any, leaves: Mapping[KeyPath, Array]) -> None:
    lines = [short(f"{path[-1]}: {words(values)}") for path, values in list(leaves.items())[:12]]
    axis.text(0, 0.95, "\n".join(lines), va="top", fontsize=8, family="monospace", parse_math=False)
    axis.set_axis_off()


def _as_ids(values: Array, field: Label | None) -> Array:
    """Decoded classes as their ids again."""
    if not (isinstance(field, Classes) and field.classes):
        return values
    return np.vectorize({value: id for id, value in enumerate(field.classes)}.get)(values)  # type: ignore[no-any-return]
