"""Say what to do with a source that a feeder cannot read."""

import inspect
from collections.abc import AsyncIterable, Iterable
from os import PathLike
from typing import Any

from tffeed.convert.kinds import is_dask, is_lazy_table, is_stored, is_stream
from tffeed.core.keys import KeyPath, describe


def is_async(source: Any) -> bool:
    only_async = isinstance(source, AsyncIterable) and not isinstance(source, Iterable)
    return only_async or inspect.isasyncgenfunction(source) or inspect.iscoroutinefunction(source)


def unreadable(path: KeyPath, leaf: Any) -> TypeError:
    if is_async(leaf):
        way = (
            "It is asynchronous, and needs its event loop. Wrap it in a plain generator function "
            "that yields runner.run(...) of each next item, with an asyncio.Runner, and give that "
            "to StreamingDataFeeder."
        )
    elif is_dask(leaf):
        way = "Use DaskDataFeeder, or make_feeder to have it chosen."
    elif is_stream(leaf):
        way = "Use StreamingDataFeeder or make_feeder, with iterators or functions throughout."
    elif is_stored(leaf) or is_lazy_table(leaf):
        way = "Use DataFeeder, with only its own kind or data in memory beside it."
    elif isinstance(leaf, PathLike):
        way = "Open the file first, as with polars.scan_parquet, or pass a list of paths."
    else:
        way = "Convert it to an array, a frame or a list, or write a generator of its rows."
    return TypeError(
        f"{describe(path)} is a {type(leaf).__name__}, which this feeder cannot read. {way}"
    )
