"""Every option, declared once with its rules. The constructors take their signatures from here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass, field, fields
from enum import Flag, auto
from functools import partial
from typing import Any, Literal, Self, get_args

import numpy as np

from tffeed.core.arguments import RandomState, choice, draw_seed, flag, function, rows_in, whole
from tffeed.core.augments import ArrayAugment, Augments
from tffeed.core.errors import suggestion
from tffeed.core.keys import map_leaves, values_of
from tffeed.core.preparing import Prepare, check_rules
from tffeed.core.signatures import sampler_arguments

Mode = Literal["train", "eval", "predict"]
LastBatch = Literal["keep", "discard", "pad", "roll_over"]
OnError = Literal["raise", "skip"]
Hook = Callable[..., Any] | Mapping[Any, Any]


class Rule(Flag):
    ENCODES = auto()  # The encoding is learnt from it, and carries it to other data.
    AMENDS = auto()  # It can still change in an encoding that was learnt from other data.
    DATA = auto()  # It belongs to this data, so other data does not inherit it.
    BAKED = auto()  # A cache holds its effect, so it cannot change there.
    ANY_ROW = auto()  # It needs a store that can be read at any row.
    HOOK = auto()  # It runs on finished batches, in the graph.
    FOR_X = auto()  # The codecs of x learn from it, and it may be a dict by their keys.
    FOR_Y = auto()  # The same for y.


ENCODES, AMENDS, DATA, BAKED, ANY_ROW, HOOK, FOR_X, FOR_Y = Rule
Check = Callable[[str, Any], Any]


def option(default: Any, rules: Rule | None = None, check: Check | None = None) -> Any:
    """`check` takes the name and a given value, and returns the value to use."""
    return field(default=default, metadata={"rules": rules or Rule(0), "check": check})


def _by_key(check: Check) -> Check:
    def check_each(name: str, value: Any) -> Any:
        for own in values_of(value):
            check(name, own)
        return value

    return check_each


def _count(name: str, value: Any) -> int | None:
    return None if value is None else whole(name, value, 1)


def _size(name: str, value: Any) -> Any:
    rows_in(name, value)
    return value


def _augment(name: str, value: Any) -> Any:
    Augments.of(value)
    return value


def _balance(name: str, value: Any) -> Any:
    if isinstance(value, str | int | np.bool_ | None):
        return bool(value) if isinstance(value, np.bool_ | None) else value
    raise TypeError(
        f"{name} must be True, False or the name of one key of y, not {value!r}. It draws each "
        "class equally often; to weigh them otherwise, pass class_weight={class: weight}."
    )


def _flag_or_keys(name: str, value: Any) -> Any:
    """As a value by key, like the other options of labels."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple | set | str):
        return dict.fromkeys([value] if isinstance(value, str) else value, True) or False
    return flag(name, value)


def _class_weight(name: str, value: Any) -> Any:
    listed = isinstance(value, Mapping | None)
    return value if listed else choice(f"{name}, if not a dict,", value, ["balanced"])


def _workers(name: str, value: Any) -> Any:
    if value is None or isinstance(value, Executor) or hasattr(value, "get_executor"):
        return value
    return whole(f"{name}, if not None, an Executor or a dask Client,", value, 1, 1024)


def _sampler(name: str, value: Any) -> Any:
    if value is not None:
        sampler_arguments(value)
    return value


_n_classes = _by_key(partial(whole, least=0, most=2**31 - 1))
last_batch_policy = partial(choice, allowed=get_args(LastBatch))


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
    sampler: A function that returns the positions of a training epoch. It may take rng, epoch
        and index.
    target: The column or key of x that holds y, or a list of them for a dict y.
    columns: The columns or keys of x to feed, in order. Default: all but target and weight.
    by_column: Feed a frame as a dict of its columns, not as one float32 matrix.
    dtype: The dtype of x, or a dict by key for x and y.
    fill: What replaces missing values in x: one value, or a dict by column.
    prepare: "auto", or rules by column: learn to fill, scale and number the inputs.
    pad_value: Allows rows of varying length, padded per batch. A value or a Pad, or a dict by key.
    classes: The class values in id order, per key for a dict y. Implies n_classes.
    multi_label: Each label is a list of classes, fed as one 0/1 row. True, or keys of y.
    one_hot: False gives int64 class ids.
    ignore_label: A label (255, NaN) that gets weight 0, per key for a dict y.
    sample_weight: One weight per row: data like y, or a column name; per key for a dict y.
    class_weight: {class: weight} or "balanced", per key for a dict y. Training only.
    encoding: Another feeder's `encoding`, to apply instead of learning one.
    read: A function from a row as given, such as a path, to the row to feed. A dict by key.
    workers: Where `read` runs. None: in the background. A number of processes, an Executor, or
        a dask Client.
    on_error: For a row that cannot be read: "raise", or "skip" it with weight 0.
    input_map: A function of a batch of x, run in the graph in every mode.
    output_map: The same for y.
    augment: A function of (x, y), run after the other two, in training only; or an
        images.Augment, run before them; or a list of these, in order.
    """

    x: Any = field(metadata={"rules": DATA | BAKED, "check": None})
    y: Any = option(None, DATA | BAKED)
    n_classes: int | Mapping[Any, int | None] | None = option(None, ENCODES | FOR_Y, _n_classes)
    batch_size: int | None = option(32, check=_count)
    _: KW_ONLY
    shuffle: bool = option(True, check=flag)
    random_state: RandomState = option(0)
    shuffle_buffer: int | str = option("256MiB", check=_size)
    last_batch: LastBatch = option("keep", check=last_batch_policy)
    balance: bool | str = option(False, ANY_ROW, _balance)
    bucket: bool = option(False, ANY_ROW, flag)
    sampler: Callable[..., Any] | None = option(None, ANY_ROW, _sampler)
    target: Any = option(None, ENCODES)
    columns: Sequence[Any] | None = option(None, ENCODES)
    by_column: bool = option(False, ENCODES, flag)
    dtype: Any = option(None, ENCODES | FOR_X | FOR_Y)
    fill: Any = option(None, ENCODES | AMENDS | BAKED | FOR_X)
    prepare: Prepare = option(None, ENCODES | FOR_X | FOR_Y, check_rules)
    pad_value: Any = option(None, ENCODES | FOR_X | FOR_Y)
    classes: Sequence[Any] | Mapping[Any, Sequence[Any]] | None = option(None, ENCODES | FOR_Y)
    multi_label: bool | Sequence[Any] = option(False, ENCODES | FOR_Y, _flag_or_keys)
    one_hot: bool = option(True, ENCODES | AMENDS, flag)
    ignore_label: Any = option(None, ENCODES | FOR_Y)
    sample_weight: Any = option(None, DATA | BAKED)
    class_weight: Mapping[Any, Any] | Literal["balanced"] | None = option(None, check=_class_weight)
    encoding: Mapping[str, Any] | None = option(None, DATA | BAKED)
    read: Hook | None = option(None, BAKED, _by_key(function))
    workers: Any = option(None, check=_workers)
    on_error: OnError = option("raise", check=partial(choice, allowed=get_args(OnError)))
    input_map: Hook | None = option(None, HOOK, _by_key(function))
    output_map: Hook | None = option(None, HOOK, _by_key(function))
    augment: Hook | ArrayAugment | Sequence[Any] | None = option(None, HOOK, _augment)

    @classmethod
    def parse(cls, given: Mapping[str, Any], unfed: tuple[Any, ...] = ()) -> Self:
        """`unfed` names the columns that a parent feeder took its weights from."""
        checks = {own.name: own.metadata["check"] for own in fields(cls)}
        for name in given:
            if name not in checks:
                streams_only = name in StreamOptions.__annotations__
                hint = "Only streams take it." if streams_only else suggestion(name, checks)
                raise TypeError(f"There is no option {name!r}. {hint}")
        if given.get("x") is None:
            raise TypeError("A feeder needs data: pass x.")
        # Derived feeders read them again, when the user may have refilled their dicts.
        given = {name: map_leaves(lambda leaf: leaf, value) for name, value in given.items()}
        options = cls(**{k: checks[k](k, v) if checks[k] else v for k, v in given.items()})
        # What was left out takes each kind of feeder's own default in derived feeders.
        options.given = {**given, "random_state": options.seed}
        options.unfed = unfed
        return options

    def __post_init__(self) -> None:
        self.given: dict[str, Any] = {}
        self.unfed: tuple[Any, ...] = ()
        self.seed = draw_seed(self.random_state)
        if self.balance and self.counts_classes:
            raise ValueError(
                'balance and class_weight="balanced" would correct for rare classes twice. '
                "Keep one of them."
            )
        if self.sampler is not None and (self.balance or self.bucket):
            raise ValueError(
                "sampler decides the whole order, which leaves balance and bucket nothing to do. "
                "Keep one of them."
            )
        self.check_last_batch(self.last_batch)

    @classmethod
    def names(cls, rules: Rule, among: Iterable[str] | None = None) -> list[str]:
        """The options that have any of these rules."""
        own = [each.name for each in fields(cls) if each.metadata["rules"] & rules]
        return own if among is None else [name for name in own if name in among]

    @classmethod
    def fixed_once_learnt(cls, among: Iterable[str]) -> list[str]:
        return sorted(set(cls.names(ENCODES, among)) - set(cls.names(AMENDS)))

    def in_use(self, rules: Rule) -> list[str]:
        return [name for name in self.names(rules) if is_set(getattr(self, name))]

    def changed(self, changes: Mapping[str, Any], unfed: Iterable[Any]) -> Self:
        return self.parse(self.given | dict(changes), (*self.unfed, *unfed))

    def handed_down(self, heir: type["Options"]) -> dict[str, Any]:
        """The options that still mean the same on other data under the same encoding."""
        kept = {own.name for own in fields(heir)} - set(self.names(ENCODES | DATA))
        return {name: value for name, value in self.given.items() if name in kept}

    @property
    def counts_classes(self) -> bool:
        """Whether some class weights are to be learnt from the labels."""
        return "balanced" in values_of(self.class_weight)

    def check_last_batch(self, last_batch: LastBatch) -> None:
        if self.bucket and last_batch == "roll_over":
            raise ValueError(
                'bucket cannot be combined with last_batch="roll_over", which would shift rows '
                'out of their buckets. Use "keep", "discard" or "pad".'
            )

    def buffer_rows(self, row_bytes: int) -> int:
        return rows_in("shuffle_buffer", self.shuffle_buffer, row_bytes)


@dataclass(eq=False, repr=False)
class StreamOptions(Options):
    """
    chunked: Each item holds many rows, to be cut into batches. Frames always do.
    n_samples: The rows in one pass, if known. It gives the stream a length.
    """

    _: KW_ONLY
    shuffle: bool = option(False, check=flag)
    chunked: bool = option(False, check=flag)
    n_samples: int | None = option(None, DATA, _count)

    @property
    def many_rows_per_item(self) -> bool:
        return self.chunked or self.batch_size is None

    def changed(self, changes: Mapping[str, Any], unfed: Iterable[Any]) -> Self:
        # Ready-made batches stay chunks when batch_size is no longer None.
        return super().changed({"chunked": self.many_rows_per_item, **changes}, unfed)


def is_set(value: Any) -> bool:
    return value is not None and value is not False


def by_name(arguments: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, all as keywords."""
    names = [own.name for own in fields(Options) if not own.kw_only]
    if len(arguments) > len(names) or given.keys() & names[: len(arguments)]:
        raise TypeError(f"Give each option once, and only {', '.join(names)} by position.")
    return dict(zip(names, arguments, strict=False)) | dict(given)
