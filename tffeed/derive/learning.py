"""Which rows `prepare` learns from, and how it reads them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from tffeed.core.arguments import flag
from tffeed.core.keys import KeyPath
from tffeed.core.machine import cores
from tffeed.core.rows import Rows
from tffeed.encode.codecs.prepared import Prepared
from tffeed.encode.codecs.unprepared import Unprepared
from tffeed.encode.columns.faults import slices
from tffeed.encode.prepare.steps import Step
from tffeed.encode.prepare.study import Study, learnt, subjects, unlearnt
from tffeed.encode.schema import Schema
from tffeed.order.segments import as_array, as_positions
from tffeed.order.views import View
from tffeed.run.recipe import Recipe
from tffeed.run.scan import scan
from tffeed.stores.base import Access


def learn(recipe: Recipe) -> Recipe:
    return from_first([_afresh(recipe, "learn()")])[0]


def before_cutting(recipe: Recipe, relearn: bool | None) -> Recipe:
    """What is to be split. If it has yet to learn, its parts learn from the first."""
    if relearn is not None and flag("relearn", relearn):
        return _afresh(recipe, "relearn=True")
    if relearn is None and has_learnt(recipe):
        raise ValueError(
            "This feeder has learnt its prepare already, perhaps from rows that would now be held "
            "out. Pass relearn=True to learn afresh from the first part (and put other data "
            "through that part's with_data), or relearn=False to keep what it has learnt."
        )
    return recipe


def from_first(parts: Sequence[Recipe]) -> list[Recipe]:
    """Parts that have yet to learn, with what the first of them learns."""
    if not parts[0].must_learn:
        return list(parts)
    schema = _learnt_schema(parts[0])
    stores = {part.store: part.options for part in parts}
    made = {store: store.with_schema(schema, options) for store, options in stores.items()}
    return [replace(part, store=made[part.store]) for part in parts]


def _afresh(recipe: Recipe, name: str) -> Recipe:
    if not (recipe.must_learn or has_learnt(recipe)):
        raise ValueError(f'{name} needs the option prepare, such as prepare="auto".')
    recipe.store.require(Access.AGAIN, name)
    if recipe.must_learn:
        return recipe
    store = recipe.store.with_schema(unlearnt(recipe.store.schema), recipe.options)
    return replace(recipe, store=store)


def has_learnt(recipe: Recipe) -> bool:
    return any(isinstance(field, Prepared) for field in recipe.store.schema.fields)


def _learnt_schema(recipe: Recipe) -> Schema:
    store = recipe.store
    if recipe.window:  # Each row counts once, however many windows hold it.
        rows = recipe.view.rows_spanned(range(len(recipe.view)))
        recipe = replace(recipe, part=View(rows), windowing=None)
    fields = subjects(store.schema, store.fields)
    store.check_unchanged([field.path for field in fields])
    at_hand = [field for field in fields if store.is_in_memory(field.path)]
    lazy = [field for field in fields if not store.is_in_memory(field.path)]
    steps = _in_one_reading(recipe, lazy) if lazy else {}
    with ThreadPoolExecutor(cores(), "tffeed-learn") as pool:
        for own in pool.map(partial(_exactly, recipe), at_hand):
            steps |= own
    return learnt(store.schema, steps)


def _exactly(recipe: Recipe, field: Unprepared) -> dict[KeyPath, Step]:
    """A column at a time, since an exact median holds all its values."""
    study, store, rows = Study([field], exact=True), recipe.store, recipe.view.starts
    for some in slices(len(rows), store.row_bytes(field.path)):
        study.add(Rows(store.take([field.path], as_positions(rows[some])), as_array(rows[some])))
    return study.steps()


def _in_one_reading(recipe: Recipe, fields: list[Unprepared]) -> dict[KeyPath, Step]:
    total, store, paths = Study(fields), recipe.store, [field.path for field in fields]
    if not store.can_summarise:
        for block in scan(recipe, paths, "Learning"):
            total.add(block)
        return total.steps()
    rows = None if recipe.view.whole else np.sort(recipe.view.first_rows())
    for study in store.summarise(paths, rows, partial(Study.of, fields), "Learning"):
        total.merge(study)
    return total.steps()
