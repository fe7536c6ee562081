"""Open the iterators behind a stream, and walk them in step."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import zip_longest
from operator import itemgetter
from types import GeneratorType
from typing import Any

from tffeed.convert.kinds import is_dask, is_keras_loader, is_lazy_table
from tffeed.convert.leaves import column_labels
from tffeed.core.errors import DataError
from tffeed.core.keys import KeyPath, describe
from tffeed.stores.stream import loaders
from tffeed.stores.stream.upstream import Upstream, drawn_from
from tffeed.stores.unreadable import is_async, unreadable

ENDED = object()  # Stands for the item of an iterator that ended before the others.


class Stream:
    def __init__(self, leaves: Mapping[KeyPath, Any], chunked: bool) -> None:
        for path, leaf in leaves.items():
            _check_leaf(path, leaf)
        self._leaves = leaves
        self.paths = list(leaves)
        self.chunked = chunked
        self.one_shot = any(map(_is_iterator, leaves.values()))
        self._upstream = Upstream()
        self._only_pass: Iterator[Any] | None = None

    @property
    def drains(self) -> bool:
        """Whether the rows of a first look may never come again, though it can be opened anew."""
        return self._upstream.drains

    @property
    def n_batches(self) -> int | None:
        """How many ready-made batches a pass has, if the source says."""
        return loaders.n_batches(self._leaves[self.paths[0]])

    @contextmanager
    def open(self, is_epoch: bool) -> Iterator[Iterator[Any]]:
        """The items of one pass; with several iterators, tuples of one item from each."""
        if self.one_shot:  # What stands beside an iterator must keep its place too.
            if self._only_pass is None:
                self._only_pass = self._items(ExitStack(), is_epoch=True)
            yield self._only_pass
            return
        with ExitStack() as opened:
            if not is_epoch:
                self._upstream = Upstream(map(loaders.source_of, self._leaves.values()))
                opened.enter_context(self._upstream.files_put_back())
            yield self._items(opened, is_epoch)

    def _items(self, opened: ExitStack, is_epoch: bool) -> Iterator[Any]:
        # A source that is given twice is read once, and each of its items used twice.
        by_leaf: dict[int, Iterator[Any]] = {}
        for path, leaf in self._leaves.items():
            if id(leaf) not in by_leaf:
                by_leaf[id(leaf)] = iterator = self._iterator(path, leaf, is_epoch)
                if isinstance(iterator, GeneratorType) and iterator is not leaf:
                    opened.enter_context(closing(iterator))
        iterators = [by_leaf[id(leaf)] for leaf in self._leaves.values()]
        distinct = list({id(iterator): iterator for iterator in iterators}.values())
        if len({id(drawn_from(iterator)) for iterator in distinct}) < len(distinct):
            raise DataError(
                f"{' and '.join(map(describe, self.paths))} draw from one iterator, so they would "
                "get its items in turn. Pass one iterator that yields (x, y)."
            )
        if not iterators[1:]:
            return iterators[0]
        items = zip_longest(*distinct, fillvalue=ENDED)
        if len(distinct) == len(iterators):
            return items
        return map(itemgetter(*map(distinct.index, iterators)), items)

    def _iterator(self, path: KeyPath, leaf: Any, is_epoch: bool) -> Iterator[Any]:
        source = leaf if isinstance(leaf, Iterable) else leaf()
        if is_async(source):
            raise unreadable(path, source)
        if not isinstance(source, Iterable) or is_lazy_table(source) or hasattr(source, "columns"):
            raise TypeError(
                f"The function for {describe(path)} returned a {type(source).__name__}. "
                "It must yield its items, or return an iterable of them."
            )
        if loaders.gives_batches(source) and not self.chunked:
            raise TypeError(
                f"{describe(path)} comes from a {type(source).__name__}, which gives batches, not "
                "rows. Pass batch_size=None to keep them, or chunked=True to cut them anew."
            )
        self._upstream.note_opened(source)
        return loaders.items_of(source, is_epoch)


def _check_leaf(path: KeyPath, leaf: Any) -> None:
    if is_async(leaf):
        raise unreadable(path, leaf)
    is_frame = hasattr(leaf, "shape") and column_labels(leaf) is not None
    if is_frame or is_dask(leaf) or is_lazy_table(leaf):
        raise TypeError(
            f"{describe(path)} is a {type(leaf).__name__}, not a stream. "
            "Use make_feeder, which picks the feeder that reads it."
        )
    if isinstance(leaf, str | bytes) or not (callable(leaf) or isinstance(leaf, Iterable)):
        raise TypeError(
            f"{describe(path)} must be an iterator, an iterable, or a function that "
            f"returns one, not {leaf!r}."
        )


def _is_iterator(leaf: Any) -> bool:
    return isinstance(leaf, Iterator) and not is_keras_loader(leaf)
