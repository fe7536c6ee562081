"""The part of a feeder that describes it. Looking claims no epoch, and costs a stream no row."""

from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tffeed.encode.dtypes import as_dtype
from tffeed.encode.labels import decode
from tffeed.encode.schema import Field
from tffeed.feeders.arrays import numpy_batches
from tffeed.feeders.batching import Batching
from tffeed.look.plot import Sample, plot_samples
from tffeed.look.stats import Stats, compute_stats
from tffeed.look.summary import Summary
from tffeed.options import Mode, whole
from tffeed.structure import Path, describe, flatten, rebuild

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Spec(NamedTuple):
    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class Looking(Batching):
    @property
    def n_classes(self) -> Any:
        """The number of classes, in the structure of y; None for a label that has none."""
        return rebuild({field.path: field.n_classes for field in self._labels()}, "y")

    @property
    def classes(self) -> Any:
        """The class values in id order, in the structure of y; None for a label that has none."""
        lists = {f.path: f.class_array.tolist() if f.n_classes else None for f in self._labels()}
        return rebuild(lists, "y")

    @property
    def encoding(self) -> dict[str, Any]:
        """How data becomes batches, as a JSON-safe dict for the `encoding` option."""
        schema = self._recipe.data.schema
        return replace(schema, fields=schema.of_role("x", "y")).to_json()

    @property
    def input_shape(self) -> Any:
        """The shape of x after the hooks, with None for the batch axis."""
        return rebuild({path: spec.shape for path, spec in self._specs().items()}, "x")

    @property
    def output_shape(self) -> Any:
        """The shape of y after the hooks, with None for the batch axis."""
        return rebuild({path: spec.shape for path, spec in self._specs().items()}, "y")

    @property
    def input_dtype(self) -> Any:
        """The NumPy dtype of x after the hooks; `object` for text."""
        return rebuild({path: spec.dtype for path, spec in self._specs().items()}, "x")

    @property
    def output_dtype(self) -> Any:
        """The NumPy dtype of y after the hooks; `object` for text."""
        return rebuild({path: spec.dtype for path, spec in self._specs().items()}, "y")

    def keras_inputs(self) -> Any:
        """A `keras.Input` for each leaf of x, in its structure, to build a functional model on."""
        from tffeed.tf.keras import inputs

        return inputs({path: spec for path, spec in self._specs().items() if path[0] == "x"})

    def decode(self, predictions: Any, threshold: float = 0.5) -> Any:
        """Class values from a model's scores, per key, by the last axis's argmax.

        With two classes, a single column is the probability of `classes[1]`, which wins above
        `threshold`. Keys without classes are returned unchanged.
        """
        labels = {field.path: field for field in self._labels()}
        if not any(field.n_classes for field in labels.values()):
            raise ValueError("This feeder has no classes to decode to. Pass n_classes or classes.")
        if isinstance(predictions, list) and all(isinstance(p[-1], int) for p in labels):
            predictions = tuple(predictions)  # As Keras returns a model's several outputs.
        decoded = {}
        for path, scores in flatten(predictions, ("y",)).items():
            if path not in labels:
                raise ValueError(
                    f"The predictions have {describe(path)}, but the labels are "
                    f"{', '.join(map(describe, labels))}. Make the outputs mirror y."
                )
            field = labels[path]
            decoded[path] = (
                decode(scores, field, threshold, describe(path)) if field.n_classes else scores
            )
        return rebuild(decoded, "y")

    def stats(self) -> Stats:
        """Counts, means, variances, ranges and class counts before the hooks, from one pass."""
        recipe = self._recipe
        if recipe.data.is_one_shot:
            raise ValueError(
                "stats() would use up this one-shot stream. Use feeder.cache().stats()."
            )
        fields = [field for field in recipe.fields.values() if field.path[0] != "weight"]
        return compute_stats(fields, recipe.scan([field.path for field in fields], "Statistics"))

    def plot_samples(
        self, n: int = 16, *, mode: Mode = "eval", predictions: Any = None
    ) -> "Figure":
        """A matplotlib figure of the first `n` rows as the model will see them.

        Args:
            mode: "train" shows the next epoch's first rows, augmented.
            predictions: The model's output for `dataset("predict")`. Titles then give the
                predicted class too, and mark the misses.
        """
        n = whole("n", n, 1, 256)
        feed, hooks = self._feed(self._feeds, mode)
        samples: list[Sample] = []
        with closing(numpy_batches(replace(feed, open=feed.look), hooks)) as batches:
            for batch in batches:
                samples += Sample.all_of(batch, n - len(samples))
                if len(samples) == n:
                    break
        decoded = None
        if predictions is not None:
            has_classes = any(field.n_classes for field in self._labels())
            everything = flatten(self.decode(predictions) if has_classes else predictions, ("y",))
            places = self._places([sample.row for sample in samples], everything)
            decoded = {path: np.asarray(values)[places] for path, values in everything.items()}
        fields = self._recipe.fields
        flat = all(len(field.shape) < 3 for path, field in fields.items() if path[0] == "x")
        series = flat and (bool(self._recipe.windowing) or any(f.ragged for f in fields.values()))
        return plot_samples(samples, fields, self._labels(), decoded, series)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def _summary(self) -> Summary:
        recipe, name = self._recipe, type(self).__name__
        if not recipe.data.is_planned:
            return Summary(name, ["not read yet"], [], {})
        rows = self.n_samples
        facts = ["unknown length" if rows is None else f"{rows:,} rows"]
        with suppress(TypeError, ValueError):  # No length, or too few rows for a training batch.
            facts.append(f"{len(self):,} steps")
        facts.append(f"batch_size={recipe.batch_size}")
        if recipe.shard.workers > 1:
            facts.append(f"shard {recipe.shard.worker} of {recipe.shard.workers}")
        hooks = [
            h
            for h in ("input_map", "output_map", "augment")
            if getattr(recipe.options, h) is not None
        ]
        if hooks:
            facts.append(f"before {' and '.join(hooks)}")
        return Summary(name, facts, self._feeds.outputs("eval").slots, recipe.fields)

    def _labels(self) -> list[Field]:
        """The label fields, also where only the encoding has them."""
        own = self._recipe.fields
        return [own.get(field.path, field) for field in self._recipe.data.schema.of_role("y")]

    def _specs(self) -> dict[Path, Spec]:
        if (hooks := self._hooks("eval")) is None:
            slots = self._feeds.outputs("eval").slots
            return {slot.path: Spec((None, *slot.shape), slot.dtype) for slot in slots}
        from tffeed.tf.elements import specs_after

        return {
            path: Spec((None, *spec.shape[1:]), as_dtype(spec.dtype))
            for role, tree in specs_after(self._feeds.make("eval"), hooks).items()
            for path, spec in flatten(tree, (role,)).items()
        }

    def _places(self, rows: list[int], predictions: dict[Path, Any]) -> Any:
        """Where the given rows stand in the order of "predict"."""
        recipe, counts = self._recipe, {len(values) for values in predictions.values()}
        if recipe.shard.workers > 1:
            raise ValueError("Plot predictions from the whole feeder, not from one of its shards.")
        if counts != {self.n_samples or max(*counts, max(rows) + 1)}:
            raise ValueError(
                f"There are {min(counts)} predictions for {self.n_samples or 'more'} rows. "
                'Pass the output for the whole of dataset("predict").'
            )
        if recipe.data.is_stream:
            return rows
        order = recipe.positions
        return [int((order == row).argmax()) for row in rows]
