"""The one interface to data. A store says how it can be read, and refusals follow from that."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tffeed.core.column import Column, Positions
from tffeed.core.keys import Address, Array, KeyPath, Spacing
from tffeed.core.options import Options
from tffeed.core.rows import Rows
from tffeed.encode.codecs import Codec
from tffeed.encode.schema import Schema

if TYPE_CHECKING:
    from tffeed.run.recipe import Recipe
    from tffeed.stores.read.reading import Reading
    from tffeed.stores.stream.place import Pacing, Place

T = TypeVar("T")


class Access(IntEnum):
    """How a store can be read. Each allows whatever those before it do."""

    ONCE = 0  # With `open`, from where the last pass stopped.
    AGAIN = 1  # With `open`, from the first row.
    BY_CHUNK = 2  # With `load`, best in the stretches between `edges`.
    ANY_ROW = 3  # With `take`.


# The chunks whose rows must have the same places whenever, and wherever, they are read.
Fixed = Literal["none", "cut", "all"]

_REFUSALS = {
    Access.AGAIN: "needs a source that can be read again, but this is a one-shot iterator. "
    "Pass a function that returns it, with n_samples, or use feeder.cache().",
    Access.BY_CHUNK: "picks rows by position, which a stream cannot do. Use feeder.cache().",
    Access.ANY_ROW: "picks rows from anywhere, but this source is read in sequence or in chunks. "
    "Use feeder.cache().with_options({name}=...).",
}


class Store(ABC):
    """Encoded rows: checked, in their final dtypes, with gaps filled and labels as ids."""

    access: Access
    inherits = False  # Whether its encoding was learnt from other data.
    is_planned = True  # Whether `schema` and `fields` are known without reading.
    positions: Array | None = None  # Each row's place in the data first given, if not its own.
    spacing: Spacing = None
    folder: Path | None = None
    members: Sequence["Recipe"] = ()  # The feeders that give its rows, if it has none itself.
    can_summarise = False  # Whether it has `summarise`.
    errors: dict[int, str] | None = None  # The rows that could not be read, by position.

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @property
    @abstractmethod
    def fields(self) -> Mapping[KeyPath, Codec]:
        """Those of the schema that this data has: it may lack the labels."""

    @property
    @abstractmethod
    def n_rows(self) -> int | None: ...

    @abstractmethod
    def row_bytes(self, path: KeyPath) -> int:
        """The size of a row as it is gathered; the mean, where rows differ."""

    @abstractmethod
    def under(self, options: Options, changes: Mapping[str, Any]) -> "Store":
        """The same data under options that differ by `changes`."""

    def with_schema(self, schema: Schema, options: Options) -> "Store":
        """The same data, with `prepare` learnt or yet to be learnt as `schema` has it."""
        changes = {"encoding": schema.to_json()}
        return self.under(options.changed(changes, ()), changes)

    def is_in_memory(self, path: KeyPath) -> bool:
        """Whether the user holds all of a field already, so that it can be read again for free."""
        return False

    def check_unchanged(self, learnt_from: Sequence[KeyPath] = ()) -> None:  # noqa: B027
        """Refuse data that was changed in place; from now on, also the fields `learnt_from`."""

    def reading(self, paths: Sequence[KeyPath]) -> "Reading | None":
        """How the user's code makes these fields, if it makes any. The store cannot give those."""
        return None

    def require(self, access: Access, name: str) -> None:
        if self.access < access:
            raise ValueError(f"{name} {_REFUSALS[access].format(name=name)}")

    @property
    def shards_are_stretches(self) -> bool:
        """Whether a worker takes one stretch of an epoch, rather than some of every step."""
        return self.access == Access.BY_CHUNK

    def longest(self, path: KeyPath) -> int | None:
        """The longest row of a field whose rows vary, if that can be known before a pass."""
        known = self.access == Access.ANY_ROW and not self.reading([path])
        return int(self.lengths(path).max()) if known else None

    # From ONCE up to AGAIN.

    def open(self, pacing: "Pacing") -> "Place":
        """A place in the stream for one pass."""
        raise NotImplementedError

    def address_of(self, name: Any, option: str) -> Address:
        """The column of x that has this name, fed or not."""
        raise NotImplementedError

    def coming(self, most: int) -> Rows | None:
        """The next rows of a one-shot stream, as far as they have arrived. They stay in it."""
        return None

    def all_or_nothing(self) -> AbstractContextManager[None]:
        """Surrounds a call that takes every row."""
        return nullcontext()

    @property
    def n_batches(self) -> int | None:
        """How many ready-made batches it has, if it says."""
        return None

    @property
    def rows_left(self) -> int | None:
        """The rows of a pass that starts now."""
        return self.n_rows

    @property
    def item_rows(self) -> int:
        """The rows in the first of a stream's ready-made batches."""
        raise NotImplementedError

    # From BY_CHUNK on.

    @property
    def edges(self) -> Array:
        raise NotImplementedError

    @property
    def parallelism(self) -> int:
        """How many chunks it can read at once."""
        return 1

    def load(
        self,
        paths: Sequence[KeyPath],
        rows: Array,
        stopped: Callable[[], bool],
        fixed: Fixed = "none",
    ) -> "Store":
        """Sorted, distinct rows as a store in memory, reading each of their chunks once."""
        raise NotImplementedError

    def summarise(
        self, paths: Sequence[KeyPath], rows: Array | None, job: Callable[[Rows], T], title: str
    ) -> Iterator[T]:
        """`job` of each chunk's share of sorted rows, or of all, run where the chunk is read."""
        raise NotImplementedError

    def column(self, name: Any, option: str) -> Column:
        """A whole column as it was given, fed or not."""
        raise NotImplementedError

    def check_beside(self, values: Any, name: str, rows: Any) -> None:  # noqa: B027
        """Refuse values that cannot be paired with these rows by position."""

    def counts(self, path: KeyPath) -> Counter[Any] | None:
        """How often each encoded value of a label occurs, if that is known without reading."""
        return None

    # With ANY_ROW.

    def take(self, paths: Sequence[KeyPath], rows: Positions) -> dict[KeyPath, Column]:
        """Some rows of several fields. They are the caller's to keep or change."""
        raise NotImplementedError

    def lengths(self, path: KeyPath) -> Array:
        """The length of every row of a field whose rows vary."""
        raise NotImplementedError
