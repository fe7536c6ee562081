"""What `prepare` has learnt, as a feeder tells it."""

from typing import Any

from tffeed.core.keys import describe
from tffeed.encode.codecs.prepared import Prepared
from tffeed.encode.prepare.steps import Lookup
from tffeed.run.recipe import Recipe


def vocabulary_size(recipe: Recipe) -> int:
    steps = (step for field in _prepared(recipe) for step in field.steps)
    return sum(step.size for step in steps if isinstance(step, Lookup))


def vocabularies(recipe: Recipe) -> dict[Any, list[Any]]:
    found = {
        raw.path: list(step.vocabulary)
        for field in _prepared(recipe)
        for raw, step in zip(field.inputs, field.steps, strict=True)
        if isinstance(step, Lookup)
    }
    return _by_name(found)


def feature_names(recipe: Recipe) -> dict[Any, list[str]]:
    return _by_name({own.path: own.feature_names for own in _prepared(recipe) if own.role == "x"})


def _prepared(recipe: Recipe) -> list[Prepared]:
    recipe.require_learnt()
    if fields := [field for field in recipe.store.schema.fields if isinstance(field, Prepared)]:
        return fields
    raise ValueError('Only a feeder with the option prepare has this. Try prepare="auto".')


def _by_name(by_path: dict[Any, Any]) -> dict[Any, Any]:
    """By the last key, or in full where that would not tell two apart."""
    short = {path[-1]: value for path, value in by_path.items()}
    return short if len(short) == len(by_path) else {describe(p): v for p, v in by_path.items()}
