"""Open the iterators behind a stream, and walk them in step."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import zip_longest
from types import GeneratorType
from typing import Any

from tffeed.sources.leaves import column_labels, is_dask, is_in_memory, is_stored
from tffeed.structure import Path, describe

ENDED = object()  # Stands for the item of an iterator that ended before the others.


def is_stream(leaf: Any) -> bool:
    if is_in_memory(leaf) or is_stored(leaf) or isinstance(leaf, str | bytes):
        return False
    return callable(leaf) or isinstance(leaf, Iterable)


class Stream:
    def __init__(self, leaves: Mapping[Path, Any], chunked: bool) -> None:
        for path, leaf in leaves.items():
            if is_dask(leaf) or (hasattr(leaf, "shape") and column_labels(leaf) is not None):
                raise TypeError(
                    f"{describe(path)} is a {type(leaf).__name__}, not a stream. "
                    "Use make_feeder, which picks the feeder that reads it."
                )
            if isinstance(leaf, str | bytes) or not (callable(leaf) or isinstance(leaf, Iterable)):
                raise TypeError(
                    f"{describe(path)} must be an iterator, an iterable, or a function that "
                    f"returns one, not {leaf!r}."
                )
        self._leaves = leaves
        self.paths = list(leaves)
        self.chunked = chunked
        self.one_shot = any(isinstance(leaf, Iterator) for leaf in leaves.values())

    @contextmanager
    def open(self) -> Iterator[Iterator[Any]]:
        """The items of one pass; with several iterators, tuples of one item from each."""
        with ExitStack() as opened:
            iterators = []
            for path, leaf in self._leaves.items():
                source = leaf if isinstance(leaf, Iterable) else leaf()
                if not isinstance(source, Iterable) or hasattr(source, "columns"):
                    raise TypeError(
                        f"The function for {describe(path)} returned a {type(source).__name__}. "
                        "It must yield its items, or return an iterable of them."
                    )
                iterators.append(iterator := iter(source))
                if isinstance(iterator, GeneratorType) and iterator is not leaf:
                    opened.enter_context(closing(iterator))
            yield zip_longest(*iterators, fillvalue=ENDED) if iterators[1:] else iterators[0]
