"""Every option, declared once. The constructors take their signatures from these classes."""

import inspect
import re
import secrets
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from typing import Any, Literal, Self, get_args

import numpy as np

from tffeed.errors import listing, suggestion

Mode = Literal["train", "eval", "predict"]
LastBatch = Literal["keep", "discard", "pad", "roll_over"]
Hook = Callable[..., Any] | Mapping[Any, Any]
RandomState = int | np.random.RandomState | np.random.Generator | None

MOST_CLASSES = 2**31 - 1

# The options that an encoding is learnt from.
ENCODING_OPTIONS = frozenset(
    {"n_classes", "target", "columns", "by_column", "dtype", "fill", "pad_value"}
    | {"classes", "one_hot", "ignore_label"}
)


@dataclass(eq=False, repr=False)
class Options:
    """
    x: The inputs, or a dict or tuple of them.
    y: The labels, or a dict or tuple of them.
    n_classes: 2 or more: y holds classes. 0 or 1: regression, y becomes float32.
        None: y passes through. A dict gives one per key of y.
    batch_size: Rows in a batch. None: all rows; on a stream, each item is a batch.
    shuffle: Give every training epoch a new order.
    random_state: Fixes orders, splits and hook seeds. None or a generator is drawn from once.
    shuffle_buffer: How much of a chunked source or stream is mixed at once: rows, or "1GiB".
    last_batch: The short batch of a training epoch: "keep", "discard", "pad" or "roll_over".
    balance: Draw each class equally often in training. A key name for a dict y.
    bucket: With pad_value, train on batches of rows of similar length.
    target: The column or key of x that holds y, or a list of them for a dict y.
    columns: The columns or keys of x to feed, in order. Default: all but target and weight.
    by_column: Feed a frame as a dict of its columns, not as one float32 matrix.
    dtype: The dtype of x, or a dict by key for x and y.
    fill: What replaces missing values in x: one value, or a dict by column.
    pad_value: Allows rows of varying length, padded per batch. One value, or a dict by key.
    classes: The class values in id order, per key for a dict y. Implies n_classes.
    one_hot: False gives int64 class ids.
    ignore_label: A label (255, NaN) that gets weight 0, per key for a dict y.
    sample_weight: One weight per row: data like y, or a column name; per key for a dict y.
    class_weight: {class: weight} or "balanced", per key for a dict y. Training only.
    encoding: Another feeder's `encoding`, to apply instead of learning one.
    input_map: A function of a batch of x, run in the graph in every mode.
    output_map: The same for y.
    augment: A function of (x, y), run after the other two, in training only.
    """

    x: Any
    y: Any = None
    n_classes: int | Mapping[Any, int | None] | None = None
    batch_size: int | None = 32
    _: KW_ONLY
    shuffle: bool = True
    random_state: RandomState = 0
    shuffle_buffer: int | str = "256MiB"
    last_batch: LastBatch = "keep"
    balance: bool | str = False
    bucket: bool = False
    target: Any = None
    columns: Sequence[Any] | None = None
    by_column: bool = False
    dtype: Any = None
    fill: Any = None
    pad_value: Any = None
    classes: Sequence[Any] | Mapping[Any, Sequence[Any]] | None = None
    one_hot: bool = True
    ignore_label: Any = None
    sample_weight: Any = None
    class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None
    encoding: Mapping[str, Any] | None = None
    input_map: Hook | None = None
    output_map: Hook | None = None
    augment: Hook | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any], unfed: tuple[Any, ...] = ()) -> Self:
        """`unfed` names the columns that a parent feeder took its weights from."""
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                streams_only = name in StreamOptions.__annotations__
                hint = "Only streams take it." if streams_only else suggestion(name, known)
                raise TypeError(f"There is no option {name!r}. {hint}")
        if given.get("x") is None:
            raise TypeError("A feeder needs data: pass x.")
        given = _own_containers(dict(given))
        options = cls(**given)
        # What was left out takes each kind of feeder's own default in derived feeders.
        options.given = {**given, "random_state": options.seed}
        options.unfed = unfed
        return options

    def __post_init__(self) -> None:
        self.given: dict[str, Any] = {}
        self.unfed: tuple[Any, ...] = ()
        self.seed = draw_seed(self.random_state)
        if self.batch_size is not None:
            self.batch_size = whole("batch_size", self.batch_size, 1)
        for count in _each(self.n_classes):
            whole("n_classes", count, 0, MOST_CLASSES)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool and not isinstance(value, bool | np.bool_):
                raise TypeError(f"{field.name} must be True or False, not {value!r}.")
        for name in ("input_map", "output_map", "augment"):
            for hook in _each(getattr(self, name)):
                if not callable(hook):
                    raise TypeError(f"{name} must be a function or a dict of them, not {hook!r}.")
        choice("last_batch", self.last_batch, get_args(LastBatch))
        self.buffer_rows(1)
        if not isinstance(self.class_weight, Mapping | None):
            choice("class_weight, if not a dict,", self.class_weight, ["balanced"])
        if self.balance and self.counts_classes:
            raise ValueError(
                'balance and class_weight="balanced" would correct for rare classes twice. '
                "Keep one of them."
            )
        self.check_last_batch(self.last_batch)

    @property
    def counts_classes(self) -> bool:
        """Whether some class weights are to be learnt from the labels."""
        return "balanced" in _each(self.class_weight)

    def check_last_batch(self, last_batch: LastBatch) -> None:
        if self.bucket and last_batch == "roll_over":
            raise ValueError(
                'bucket cannot be combined with last_batch="roll_over", which would shift rows '
                'out of their buckets. Use "keep", "discard" or "pad".'
            )

    def buffer_rows(self, row_bytes: int) -> int:
        """How many rows of that size `shuffle_buffer` holds."""
        if not isinstance(self.shuffle_buffer, str):
            return whole("shuffle_buffer", self.shuffle_buffer, 1)
        size = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b", self.shuffle_buffer.lower().strip())
        if not size or not float(size[1]):
            raise ValueError(
                'shuffle_buffer must be a number of rows or a size such as "256MiB", '
                f"not {self.shuffle_buffer!r}."
            )
        unit: int = (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " ")
        return max(1, int(float(size[1]) * unit) // row_bytes)


@dataclass(eq=False, repr=False)
class StreamOptions(Options):
    """
    chunked: Each item holds many rows, to be cut into batches. Frames always do.
    n_samples: The rows in one pass, if known. It gives the stream a length.
    """

    _: KW_ONLY
    shuffle: bool = False
    chunked: bool = False
    n_samples: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_samples is not None:
            self.n_samples = whole("n_samples", self.n_samples, 1)

    @property
    def many_rows_per_item(self) -> bool:
        return self.chunked or self.batch_size is None


def by_name(arguments: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, all as keywords."""
    names = [field.name for field in fields(Options) if not field.kw_only]
    if len(arguments) > len(names) or given.keys() & names[: len(arguments)]:
        raise TypeError(f"Give each option once, and only {', '.join(names)} by position.")
    return dict(zip(names, arguments, strict=False)) | dict(given)


def describe_options(declared: Any) -> str:
    """The docs of a class of options and of its bases, as one section."""
    texts = [inspect.cleandoc(base.__doc__ or "") for base in reversed(declared.__mro__[:-1])]
    return "Args:\n" + textwrap.indent("\n".join(texts), "    ")


def whole(name: str, value: Any, least: int, most: int | None = None) -> int:
    """`value` as an int, checked against its limits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an int, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {int(value):,}.")
    return int(value)


def choice(name: str, value: Any, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {listing(allowed)}, not {value!r}.")


class DrawnSeed(int):
    """Stands for `random_state=None`, so no other process has it."""


UNSHARED_SEED = (
    "With random_state=None each worker would put the rows in an order of its own, so some would "
    "be used twice and others never. Give all workers the same number as random_state."
)


def draw_seed(random_state: RandomState) -> int:
    if random_state is None:
        return DrawnSeed(secrets.randbits(63))
    if isinstance(random_state, DrawnSeed):
        return random_state
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8))
    return whole("random_state", random_state, 0)


def _own_containers(value: Any) -> Any:
    """Derived feeders read the options again, when the user may have refilled their dicts."""
    if type(value) is dict:
        return {key: _own_containers(child) for key, child in value.items()}
    return tuple(map(_own_containers, value)) if type(value) is tuple else value


def _each(option: Any) -> list[Any]:
    """The values of an option that may be given per key."""
    if isinstance(option, Mapping):
        return [value for child in option.values() for value in _each(child)]
    return [] if option is None else [option]
