"""Make a recipe: from a constructor's arguments, from a cache, or from another recipe."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from tffeed.encode.binding import IfPresent, split_weights
from tffeed.encode.schema import Schema
from tffeed.errors import DataError
from tffeed.feeders import parts
from tffeed.feeders.beside import weights_of_all_rows
from tffeed.feeders.data import Data, Kind, amended, open_data
from tffeed.feeders.limits import check_table
from tffeed.feeders.recipe import Recipe
from tffeed.options import ENCODING_OPTIONS, Options, StreamOptions
from tffeed.run.tap import Tap
from tffeed.sources.base import Source
from tffeed.sources.leaves import n_rows
from tffeed.sources.stored import StoredSource
from tffeed.sources.streams.loaders import gives_batches, may_give_batches
from tffeed.structure import flatten_roles, rebuild
from tffeed.tables import cache
from tffeed.tables.base import EncodedTable

_OPTIONS: dict[Kind, type[Options]] = {"arrays": Options, "dask": Options, "stream": StreamOptions}
_DATA_OPTIONS = {"x", "y", "sample_weight", "encoding"}
_STREAM_OPTIONS = {"chunked", "n_samples"}


def create(kind: Kind, given: Mapping[str, Any], schema: Schema | None = None) -> Recipe:
    if kind == "stream":
        given = _for_loaders(given, learns=schema is None and given.get("encoding") is None)
    options = _OPTIONS[kind].parse(given)
    if options.encoding is not None:
        schema = amended(Schema.from_json(options.encoding), given)
    if schema is None and kind == "arrays":
        _refuse_ambiguous_list(options)
    return Recipe(open_data(kind, options, schema), options)


def with_options(recipe: Recipe, kind: Kind, changes: Mapping[str, Any]) -> Recipe:
    if changes.keys() & {"x", "y"}:
        raise TypeError("with_options keeps the data. Use with_data for other data.")
    data, given = recipe.data, dict(recipe.options.given)
    data.check_unchanged()
    if "sample_weight" in changes and not isinstance(data.source, EncodedTable):
        changes = {
            **changes,
            "sample_weight": weights_of_all_rows(recipe, changes["sample_weight"]),
        }
    if isinstance(data.source, Tap) and data.source.stream.chunked:
        given["chunked"] = True  # Its items stay chunks when batch_size is no longer None.
    unfed = (*recipe.options.unfed, *split_weights(recipe.options.sample_weight)[1].values())
    options = _OPTIONS[kind].parse(given | dict(changes), unfed)
    source, schema, watch = data.source, data.inherited, data.watch
    if isinstance(source, EncodedTable):
        return replace(
            recipe, data=_cached_data(source, data.schema, options, changes), options=options
        )
    if _needs_new_source(data, options, changes):
        if data.is_one_shot and data.is_planned:
            raise ValueError(
                "This one-shot stream has been read from, so what its items are cannot change. "
                "Set sample_weight, chunked and batch_size=None when it is made."
            )
        opened = open_data(kind, options, None)
        source, watch = opened.source, opened.watch
    if "encoding" in changes:
        schema = None if options.encoding is None else Schema.from_json(options.encoding)
    if source is not data.source or changes.keys() & (ENCODING_OPTIONS | _DATA_OPTIONS):
        assert isinstance(source, Source)
        data = Data(source.for_other_columns(), options, schema and amended(schema, changes), watch)
    recipe = replace(recipe, data=data, options=options)
    window = recipe.part.window if recipe.part is not None else None
    if window and (window.horizon is None) == any(path[0] == "y" for path in data.fields):
        raise ValueError(
            "Whether there are labels decides the windows. Set target before windows()."
        )
    return recipe


def with_data(recipe: Recipe, kind: Kind, x: Any, y: Any, sample_weight: Any) -> Recipe:
    given = _handed_down(recipe)
    if sample_weight is None:
        names = split_weights(recipe.options.sample_weight)[1]
        sample_weight = rebuild({path: IfPresent(name) for path, name in names.items()}, "weight")
    if kind == "stream" and isinstance(recipe.options, StreamOptions) and recipe.options.chunked:
        given["chunked"] = True
    if kind == "stream" and recipe.data.is_stream and recipe.batch_size is None:
        given["batch_size"] = None
    given |= {"x": x, "y": y, "sample_weight": sample_weight}
    child = replace(create(kind, given, recipe.data.schema), shard=recipe.shard)
    if recipe.windowing is None:
        return child
    if not isinstance(recipe.windowing[-1], str | int | None):
        raise ValueError(
            "These windows were grouped by an array that belongs to the old data. Call with_data "
            "on the feeder that they were cut from, and then windows()."
        )
    return with_windows(child, recipe.windowing)


def with_windows(recipe: Recipe, windowing: tuple[Any, ...]) -> Recipe:
    check_table(recipe, "windows")
    return replace(recipe, part=parts.windows(recipe, *windowing), windowing=windowing)


def cached(recipe: Recipe, path: str | os.PathLike[str] | None, overwrite: bool) -> Recipe:
    fields = tuple(recipe.fields.get(field.path, field) for field in recipe.data.schema.fields)
    if recipe.windowing:  # Each window is stored as one row, no longer made of a frame's columns.
        fields = tuple(replace(f, columns=None, fills=f.fills[:1], exact=(False,)) for f in fields)
    schema = replace(recipe.data.schema, fields=fields)
    spacing = None if recipe.data.is_stream else recipe.view.spacing
    spacing = "overlapping" if recipe.windowing else spacing
    blocks = recipe.scan(list(recipe.fields), "Caching")
    table = cache.create(path, overwrite, schema, blocks, spacing)
    options = Options.parse(_handed_down(recipe) | {"x": table})
    return Recipe(Data(table, options), options, shard=recipe.shard)


def loaded(path: str | os.PathLike[str], given: Mapping[str, Any]) -> Recipe:
    table = cache.read(FilePath(path).absolute())
    options = Options.parse({**given, "x": table})
    return Recipe(_cached_data(table, table.schema, options, given), options)


def _for_loaders(given: Mapping[str, Any], learns: bool) -> Mapping[str, Any]:
    """A source that is known to give batches keeps them, unless a batch_size is given."""
    leaves = flatten_roles(given.get("x"), given.get("y")).values()
    if leaves and all(map(gives_batches, leaves)):
        return {"batch_size": None, "chunked": given.get("batch_size") is not None, **given}
    says = "chunked" in given or "pad_value" in given or given.get("batch_size", 1) is None
    if learns and not says and leaves and all(map(may_give_batches, leaves)):
        raise TypeError(
            "This dataset's elements look like batches. Pass batch_size=None to keep them, "
            "chunked=True to cut them anew, or chunked=False if each is one row."
        )
    return given


def _handed_down(recipe: Recipe) -> dict[str, Any]:
    """The options that still mean the same on other data under the same encoding."""
    dropped = ENCODING_OPTIONS | _DATA_OPTIONS | _STREAM_OPTIONS
    given = {name: value for name, value in recipe.options.given.items() if name not in dropped}
    source = recipe.data.source
    if isinstance(source, Tap) and recipe.options.batch_size is None:
        given["batch_size"] = source.first_size  # On a table, None would mean all rows at once.
    return given


def _cached_data(
    table: EncodedTable, schema: Schema, options: Options, changes: Mapping[str, Any]
) -> Data:
    if fixed := [name for name in (*_DATA_OPTIONS, "fill") if changes.get(name) is not None]:
        raise ValueError(f"{fixed[0]} cannot be set on a cache. Set it before calling cache().")
    return Data(table, options, amended(schema, changes))


def _needs_new_source(data: Data, options: Options, changes: Mapping[str, Any]) -> bool:
    source = data.source
    if isinstance(source, Tap) and isinstance(options, StreamOptions):
        if options.many_rows_per_item != source.stream.chunked:
            return True
    elif isinstance(source, StoredSource) and "shuffle_buffer" in changes:
        return True
    weights = (split_weights(each.sample_weight)[0] for each in (data.options, options))
    return "sample_weight" in changes and any(weights)


def _refuse_ambiguous_list(options: Options) -> None:
    x = options.x
    if not isinstance(x, list) or not x or options.pad_value is not None:
        return
    if not all(isinstance(row, np.ndarray) and row.ndim and len(row) == len(x[0]) for row in x):
        return
    labels = flatten_roles(None, options.y).values()
    if not any(hasattr(leaf, "__len__") and n_rows(("y",), leaf) == len(x) for leaf in labels):
        raise DataError(
            f"x is a list of {len(x)} equally long arrays, which could be {len(x)} rows or, as in "
            f"Keras, {len(x)} inputs. Pass a tuple for several inputs, or np.stack(x) for rows."
        )
