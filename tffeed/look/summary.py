"""What `repr` and a notebook show of a feeder."""

from contextlib import suppress

from tffeed.core.keys import describe
from tffeed.core.options import HOOK
from tffeed.encode.outputs import Outputs
from tffeed.look.table import Table
from tffeed.run.recipe import Recipe

_HEADER = ("key", "shape", "dtype", "holds")


def summary(name: str, recipe: Recipe) -> Table:
    if not recipe.store.is_planned:
        return Table(f"{name}: not read yet", _HEADER, [])
    facts = ["unknown length" if recipe.n_samples is None else f"{recipe.n_samples:,} rows"]
    with suppress(ValueError):  # Too few rows for a training batch.
        facts += [f"{recipe.steps:,} steps"] if recipe.steps else []
    facts.append(f"batch_size={recipe.batch_size}")
    if recipe.shard.workers > 1:
        facts.append(f"shard {recipe.shard.worker} of {recipe.shard.workers}")
    if hooks := recipe.options.in_use(HOOK):
        facts.append(f"before {' and '.join(hooks)}")
    if recipe.must_learn:
        facts.append("not learnt yet")
    fields = recipe.fields
    rows = [
        [
            describe(slot.path),
            str((None, *slot.static_shape)),
            "string" if slot.dtype.hasobject else slot.dtype.name,
            fields[slot.path].holds if slot.path in fields else "",
        ]
        for slot in Outputs(list(fields.values()), recipe.schema.one_hot, {}).slots
    ]
    return Table(f"{name}: {', '.join(facts)}", _HEADER, rows)
