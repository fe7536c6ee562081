"""Which store reads which data. The first entry that recognises a leaf gets all of them."""

from collections.abc import Callable, Collection, Mapping
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from tffeed.convert.kinds import is_dask, is_indexable, is_lazy_table, is_stored, is_stream
from tffeed.core.options import Options, StreamOptions
from tffeed.encode.reuse.amending import amended
from tffeed.encode.schema import Schema
from tffeed.stores.base import Store
from tffeed.stores.raw import RawStore, leaves_of
from tffeed.stores.read.store import ReadStore

Family = Literal["arrays", "stream", "dask"]  # One for each public class.

OPTIONS: dict[Family, type[Options]] = {"arrays": Options, "stream": StreamOptions, "dask": Options}


class Entry(NamedTuple):
    recognises: Callable[[Any], bool]
    family: Family
    store: str  # Imported when it is needed, as its library is.


STORES = [
    Entry(is_dask, "dask", "tffeed.stores.dask.store:DaskStore"),
    Entry(
        lambda leaf: is_stream(leaf) and not is_indexable(leaf),
        "stream",
        "tffeed.stores.stream.store:StreamStore",
    ),
    Entry(is_lazy_table, "arrays", "tffeed.stores.queries:QueryStore"),
    Entry(is_stored, "arrays", "tffeed.stores.hdf5:HDF5Store"),
    Entry(lambda leaf: True, "arrays", "tffeed.stores.memory:MemoryStore"),
]


def family_of(x: Any, y: Any, sample_weight: Any) -> Family:
    return _first(STORES, leaves_of(x, y, sample_weight).values()).family


def open_store(family: Family, given: Mapping[str, Any], inherited: Schema | None) -> RawStore:
    leaves = leaves_of(*map(given.get, ("x", "y", "sample_weight"))).values()
    entry = _first([entry for entry in STORES if entry.family == family], leaves)
    store: type[RawStore] = resolve_name(entry.store)
    learns = inherited is None and given.get("encoding") is None
    options = OPTIONS[family].parse(store.with_defaults(given, learns))
    if options.encoding is not None:
        inherited = amended(Schema.from_json(options.encoding), given)
    if options.read is not None or (family == "arrays" and any(map(is_indexable, leaves))):
        return ReadStore(options, inherited, store)
    return store(options, inherited)


def store_under(store: Store, options: Options, changes: Mapping[str, Any]) -> Store:
    """The same data under options that differ by `changes`."""
    if changes.get("read") is not None and isinstance(store, RawStore):
        return ReadStore.around(store, options, changes)
    return store.under(options, changes)


def _first(entries: list[Entry], leaves: Collection[Any]) -> Entry:
    """Failing all, the last: its store says what it cannot read."""
    return next((own for own in entries if any(map(own.recognises, leaves))), entries[-1])
