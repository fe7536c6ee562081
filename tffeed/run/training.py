"""What training must learn from a feeder's own rows: class weights, and the samplers' order."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tffeed.core.column import concat
from tffeed.core.errors import listing
from tffeed.core.keys import Array, KeyPath
from tffeed.core.lazy import lazy
from tffeed.core.options import Mode
from tffeed.encode.codecs import ClassWeights, Label
from tffeed.encode.fields.keyed import Keyed
from tffeed.order.epochs import EpochCounter
from tffeed.order.samplers import SAMPLERS
from tffeed.order.samplers.base import EpochOrder, plain
from tffeed.run.recipe import Recipe
from tffeed.run.request import Request, Training
from tffeed.run.scan import scan
from tffeed.stores.base import Access


class Requests:
    """Makes one feeder's requests, and keeps what its training passes share."""

    def __init__(self, recipe: Recipe, counter: EpochCounter) -> None:
        self.recipe, self.counter = recipe, counter

    def request(self, mode: Mode, **how: Any) -> Request:
        self.recipe.require_learnt()
        self.recipe.require_items()
        return Request(self.recipe, mode, self._training if mode == "train" else None, **how)

    def check(self, changed: Collection[str]) -> None:
        """Meet now the errors that the first training pass would, if that is cheap."""
        recipe = self.recipe
        if recipe.store.access == Access.ANY_ROW and recipe.n_items and not recipe.must_learn:
            # A small validation part or a few rows to predict need not make a training batch.
            trains = (recipe.part is None and not recipe.store.inherits) or recipe.shard.workers > 1
            self.request("train" if trains else "eval")
            if not trains and {"class_weight", *SAMPLERS}.intersection(changed):
                self.request("train", last_batch="keep")
        recipe.store.check_unchanged()

    @lazy
    def _training(self) -> Training:
        weights, order = _class_weights(self.recipe), None
        if self.recipe.shares and self.recipe.part:
            self.recipe.shares.items(self.recipe.positions)  # Each feeder needs a row in it.
        for name, sampler in SAMPLERS.items():
            if getattr(self.recipe.options, name):
                facts = _Facts(self.recipe)
                order = sampler(order or plain(facts.n, facts.seed), facts)
        return Training(self.counter, weights, order, self.recipe.n_trained)


class _Facts:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.n, self.seed = recipe, len(recipe.view), recipe.seed
        self.stride = (recipe.batch_size or 1) * recipe.shard.workers

    def classes(self) -> Array | None:
        recipe = self._recipe
        if _is_unlabelled_heir(recipe):
            return None
        return class_of_each_item(recipe, "balance", recipe.options.balance)

    def lengths(self) -> Array:
        recipe = self._recipe
        if not (ragged := [path for path, field in recipe.fields.items() if field.ragged]):
            raise ValueError("bucket needs rows that vary in length. Pass pad_value with them.")
        rows = recipe.view.first_rows()
        lengths: Array = np.sum([recipe.store.lengths(path)[rows] for path in ragged], axis=0)
        return lengths

    def drawn(self) -> EpochOrder:
        assert self._recipe.drawn is not None
        return self._recipe.drawn


def class_of_each_item(recipe: Recipe, option: str, key: Any) -> Array:
    """Each item's class as a code from 0, or -1 if its label is ignored."""
    labels = recipe.labels
    if key is not True:
        keyed = Keyed(option, {key: True}, [label.keys for label in labels], "y")
        labels = [label for label in labels if keyed.get(label.keys)]
    if len(labels) != 1:
        keys = listing([label.keys[0] for label in labels])
        fix = f"Name one key of y: {keys}." if labels else "Pass y or target."
        raise ValueError(f"{option} needs one label. {fix}")
    [label] = labels
    label.require_one_per_row(option)
    recipe.store.check_unchanged([label.path])
    parts = scan(recipe, [label.path], "Reading labels", aligned=True)
    return label.class_codes(concat([rows.columns[label.path] for rows in parts]), option)


def _is_unlabelled_heir(recipe: Recipe) -> bool:
    """New data to predict on inherits options that need labels, and has no use for them."""
    return recipe.store.inherits and not recipe.labels


def _class_weights(recipe: Recipe) -> dict[KeyPath, ClassWeights]:
    option, labels = recipe.options.class_weight, recipe.labels
    if option is None or _is_unlabelled_heir(recipe):
        return {}
    by_key = isinstance(option, Mapping) and any(
        isinstance(v, Mapping | str) for v in option.values()
    )
    if [label.path for label in labels] == [("y",)] and not by_key:
        option = {"y": option}
    keyed = Keyed("class_weight", option, [label.keys for label in labels], "y")
    if not keyed.by_key:  # One setting for all outputs means those that have classes.
        labels = [label for label in labels if label.n_classes] or labels
    wanted = [(label, keyed.get(label.keys)) for label in labels]
    return {label.path: _weights(recipe, label, own) for label, own in wanted if own is not None}


def _weights(recipe: Recipe, label: Label, asked: Any) -> ClassWeights:
    label.require_classes("class_weight")
    if asked == "balanced":
        return label.balanced_weights(_counts(recipe, label))
    weights = label.listed_weights(asked)
    if (
        recipe.store.access == Access.ANY_ROW and not label.n_classes
    ):  # Others fail as they are read.
        for rows in scan(recipe, [label.path], "Reading labels"):
            label.require_whole(rows.columns[label.path].values, "class_weight")
    return weights


def _counts(recipe: Recipe, label: Label) -> Counter[Any]:
    recipe.store.check_unchanged([label.path])
    if recipe.view.whole and (known := recipe.store.counts(label.path)):
        return known
    total: Counter[Any] = Counter()
    for rows in scan(recipe, [label.path], "Counting classes"):
        total.update(label.tally(rows.columns[label.path]))
    return total
