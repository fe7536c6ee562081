"""Which columns each of the user's functions takes, and where its results go.

Data sets are asked for their items first. `target`, `columns` and `sample_weight` then pick from
the row, and `read` gets what is fed. Its results take the place of its arguments.
"""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from tffeed.convert.cells import cell_kind
from tffeed.convert.leaves import Layout
from tffeed.core.errors import DataError, listing, suggestion
from tffeed.core.keys import (
    ROLES,
    Address,
    KeyPath,
    describe,
    flatten,
    map_leaves,
    of_role,
    rebuild,
)
from tffeed.core.options import Options
from tffeed.encode.fields.binding import addresses_of, bind, find, split_weights
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.schema import Schema
from tffeed.reading.code import Code
from tffeed.reading.outcome import form_of
from tffeed.reading.program import Program, Step
from tffeed.reading.reader import Reader
from tffeed.reading.structures import Leaf, outline, parts_of

_EXTRAS = ("training", "rng")

# Runs a program on a few rows, given the columns it takes. Each step's results, row by row.
Probe = Callable[[Program, Sequence[Address]], dict[Address, list[Any]]]


def _parameters_of(function: Any) -> tuple[int, tuple[str, ...]]:
    """How many values a `read` function takes, and which extras."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some built-ins have no signature.
        return 1, ()
    settled = getattr(function, "keywords", ())
    extras = tuple(name for name in _EXTRAS if name in parameters and name not in settled)
    needed = [
        own
        for name, own in parameters.items()
        if own.default is own.empty and name not in extras and "VAR" not in own.kind.name
    ]
    if len(needed) > 2 or any(own.kind is own.KEYWORD_ONLY for own in needed):
        raise TypeError(
            f"read needs {listing(own.name for own in needed)}, but it is given a row, or x and "
            "y, and training and rng by name. Set the others with functools.partial."
        )
    labels_optional = [name for name in parameters if name not in extras][:2] == ["x", "y"]
    return (2 if labels_optional else max(1, len(needed))), extras


def _is_result(source: Address) -> bool:
    return isinstance(source[0], int)


class Needs(NamedTuple):
    """What it takes to make some columns."""

    program: Program
    takes: list[Address]  # The given columns that the program takes.
    results: dict[Address, Address]  # The columns that it gives, each with its result.
    beside: list[Address]  # The other columns, which are as they were given.

    @property
    def given(self) -> list[Address]:
        return list(dict.fromkeys(self.takes + self.beside))


class Wiring:
    """The data as it is after reading.

    Attributes:
        options: Without the choices of columns that were used up before reading.
        picks: The given columns that x and y were made of, for other data to follow.
    """

    def __init__(
        self,
        layout: Layout,
        datasets: Mapping[KeyPath, Any],
        options: Options,
        inherited: Schema | None,
        probe: Probe,
    ) -> None:
        self.options, self._inherited, self._probe = copy.copy(options), inherited, probe
        # For each column, the given column that it still is, or else a step's result.
        self._sources = {at: at for role in ROLES for at in addresses_of(layout, role)}
        self._frames = {path for path, columns in layout.items() if columns is not None}
        self._steps: list[Step] = []
        self._samples: dict[Address, list[Any]] = {}
        self.picks: dict[KeyPath, Address] = {}
        if datasets:
            self._add_datasets(datasets, lone=list(layout) == [("x",)])
        if options.read is not None:
            self.picks = self._pick()
            self._add_reads(options.read)
        del self._probe  # A cycle through it would keep a dropped feeder's workers alive.

    @property
    def layout(self) -> Layout:
        layout: dict[KeyPath, Any] = {}
        for address in self._sources:
            if address[:-1] in self._frames:
                layout.setdefault(address[:-1], []).append(address[-1])
            else:
                layout[address] = None
        return layout

    def is_read(self, address: Address) -> bool:
        return _is_result(self._sources[address])

    def sample(self, address: Address) -> list[Any]:
        """The first few rows of a column that is read."""
        return self._samples[self._sources[address]]

    def needs(self, addresses: Sequence[Address]) -> Needs:
        results = {at: self._sources[at] for at in addresses if self.is_read(at)}
        beside = [at for at in addresses if at not in results]
        return Needs(*self._program(list(results.values())), results, beside)

    def _program(self, results: Collection[Address]) -> tuple[Program, list[Address]]:
        """The calls that give these results, and the given columns that they take."""
        numbers, taken = {source[0] for source in results}, list[Address]()
        for step in reversed(self._steps):
            if step.number in numbers:
                map_leaves(lambda leaf: taken.append(leaf.address), step.takes)
                numbers |= {source[0] for source in taken}
        taken = list(dict.fromkeys(taken))
        program = Program(
            tuple(step for step in self._steps if step.number in numbers),
            tuple(filter(_is_result, taken)),
            {at: form_of(self._samples[at]) if at in self._samples else None for at in results},
        )
        return program, [source for source in taken if not _is_result(source)]

    # Data sets.

    def _add_datasets(self, datasets: Mapping[KeyPath, Any], lone: bool) -> None:
        steps = [self._step(dataset.__getitem__, Leaf(path)) for path, dataset in datasets.items()]
        for step, path, items in zip(steps, datasets, self._try(steps), strict=True):
            places: Any = Leaf(path)
            if lone and isinstance(items[0], tuple):
                if len(items[0]) > len(ROLES):
                    raise DataError(
                        f"The data set gives tuples of {len(items[0])} values, but a tuple is read "
                        "as (x, y) or (x, y, weight). Return a row's values as a list or a dict."
                    )
                places = tuple(Leaf((role,)) for role in ROLES[: len(items[0])])
            self._place(step, items, places, [path])

    # `read`.

    def _pick(self) -> dict[KeyPath, Address]:
        """The columns that are fed as x or y, by their paths in a row."""
        own_labels = {at: at for at in of_role(self._sources, "y")}
        inputs = of_role(self._sources, "x")
        if self._inherited is None:
            options = copy.copy(self.options)
            if inputs == [("x",)]:  # Names can only be meant for what `read` returns.
                options.target = options.columns = options.sample_weight = None
            bindings = bind(self.layout, options)
            fed = [at for path in of_role(bindings, "x") for at in bindings[path].addresses]
            targets = {path: bindings[path].addresses[0] for path in of_role(bindings, "y")}
        elif picks := dict(self._inherited.picks):
            fed, targets = of_role(picks, "x"), {path: picks[path] for path in of_role(picks, "y")}
        else:
            labels = self._inherited.of_role("y")
            targets = {
                own.path: origin for own in labels if (origin := getattr(own, "origin", None))
            }
            fed = [at for at in inputs if at not in [*targets.values(), *self._weights()]]
        if lacking := [at for at in fed if at not in self._sources]:
            raise DataError(
                f"The data lacks {', '.join(map(describe, lacking))}, which read takes. Columns "
                f"and keys are matched by name; it has {', '.join(map(describe, inputs))}."
            )
        present = {path: at for path, at in targets.items() if at in self._sources}
        return {at: at for at in fed} | (own_labels or present)

    def _weights(self) -> list[Address]:
        names = split_weights(self.options.sample_weight)[1].values()
        return [at for name in names for at in find(of_role(self._sources, "x"), name)]

    def _add_reads(self, read: Any) -> None:
        if isinstance(read, Mapping):
            wired = self._by_key(read)
        elif _parameters_of(read)[0] == 1:
            wired = [(read, ["x"])]
        elif of_role(self.picks, "y") or self._inherited:
            wired = [(read, ["x", "y"])]
        else:
            raise TypeError("read takes (x, y), but there are no labels. Pass y or target.")
        steps = [
            self._step(self._prepared(function, parts[0]), *map(self._argument, parts))
            for function, parts in wired
        ]
        for step, (_, parts), results in zip(steps, wired, self._try(steps), strict=True):
            first = results[0]
            if parts[1:] and not (isinstance(first, tuple) and len(first) == 2):
                raise DataError(f"read takes (x, y), so it must return both, not {outline(first)}.")
            firsts = first if parts[1:] else [first]
            places, gone = zip(*map(self._destination, parts, firsts), strict=True)
            self._place(step, results, places if parts[1:] else places[0], list(chain(*gone)))

    def _by_key(self, read: Mapping[Any, Any]) -> list[tuple[Any, list[Any]]]:
        """Each function with its part: "x", "y", or the address of a key or column."""
        picked, wired, taken = list(self.picks.values()), [], set[Address]()
        for key, function in read.items():
            named = (
                at[: 2 + depth]
                for at in picked
                for depth, name in enumerate(at[1:])
                if str(name) == str(key)
            )
            parts: list[Any] = list(dict.fromkeys(named))
            if not parts and key in ("x", "y") and of_role(self.picks, key):
                parts = [key]
            if not (parts or self._inherited):  # Other data may lack the labels.
                known = [
                    str(name) for path, at in self.picks.items() for name in (path[0], *at[1:])
                ]
                raise ValueError(
                    f"read has the key {key!r}, which is not fed. {suggestion(str(key), known)}"
                )
            if _parameters_of(function)[0] > 1:
                raise TypeError(f"read[{key!r}] gets one value. Pass a function of (x, y) alone.")
            for part in parts:
                own = set(self._columns(part).values())
                if own & taken:
                    raise ValueError(
                        f"read has two functions for {describe(min(own & taken))}. Name either "
                        "its side or its key."
                    )
                taken |= own
                wired.append((function, [part]))
        return sorted(wired, key=lambda pair: bool(self._label_keys(pair[1][0])))

    def _columns(self, part: Any) -> dict[KeyPath, Address]:
        """A part's columns, by their paths below a common root."""
        if isinstance(part, str):
            return {("", *path[1:]): self.picks[path] for path in of_role(self.picks, part)}
        return {("", *at[len(part) :]): at for at in self.picks.values() if at[: len(part)] == part}

    def _argument(self, part: Any) -> Any:
        columns = self._columns(part).items()
        return rebuild({path: Leaf(self._sources[at]) for path, at in columns}, "")

    def _label_keys(self, part: Any) -> KeyPath:
        """The names by which options know a part, if it is a label."""
        own = self._columns(part).values()
        labels = [(path, at) for path, at in self.picks.items() if path[0] == "y" and at in own]
        return (*labels[0][1][1:][-1:], *reversed(labels[0][0])) if labels and part != "x" else ()

    def _prepared(self, function: Any, part: Any) -> Any:
        if not isinstance(function, Reader):
            return function
        ignore = None
        if (keys := self._label_keys(part)) and self._inherited:
            labels = [own for own in self._inherited.of_role("y") if own.path[-1] in keys]
            ignore = getattr(labels[0], "ignore", None) if labels else None
        elif keys:
            known = [self._label_keys(self.picks[path]) for path in of_role(self.picks, "y")]
            ignore = Keyed("ignore_label", self.options.ignore_label, known, "y").get(keys)
        return function.with_ignore_label(ignore)

    def _destination(self, part: Any, result: Any) -> tuple[Any, list[Address]]:
        """Where a part's results go, and the columns that they replace."""
        columns = self._columns(part)
        if not isinstance(part, str):
            if parts_of(result) is not None or cell_kind(result) == "list":
                self._frames.discard(part[:-1])  # A matrix cannot hold it.
            return Leaf(part), list(columns.values())
        self._frames = {path for path in self._frames if path[0] != part}
        labels = [self.picks[path] for path in of_role(self.picks, "y")]
        if part == "x":
            if list(columns.values()) != [("x",)]:
                self.options.columns, self.options.unfed = None, ()
            stay = labels + self._weights()
            return Leaf(("x",)), [at for at in of_role(self._sources, "x") if at not in stay]
        if not labels:
            return None, []
        fed_too = not self.picks.keys().isdisjoint(labels) and labels[0][0] == "x"
        if flatten(result, ("",)).keys() == columns.keys() and not fed_too:
            return rebuild({path: Leaf(at) for path, at in columns.items()}, ""), labels
        self.options.target = None
        return Leaf(("y",)), [at for at in labels if not (fed_too and at in self.picks)]

    # Both.

    def _step(self, function: Any, *takes: Any) -> Step:
        step = Step(len(self._steps), Code(function), takes, None, _parameters_of(function)[1])
        self._steps.append(step)
        return step

    def _try(self, steps: Sequence[Step]) -> list[list[Any]]:
        wholes: list[Address] = [(step.number,) for step in steps]
        results = self._probe(*self._program(wholes)) if steps else {}
        return [results[whole] for whole in wholes]

    def _place(self, step: Step, results: list[Any], places: Any, gone: list[Address]) -> None:
        """Learn a step's structure from its first result, and put it in place of some columns."""
        new: dict[Address, Address] = {}

        def structure(values: list[Any], place: Any) -> Any:
            if place is None:
                return None
            if (parts := parts_of(values[0])) is None:
                new[place.address] = source = (step.number, *place.address)
                self._samples[source] = values
                return Leaf(source)
            if not parts:
                raise DataError(f"{describe(place.address)} is empty once read. Put data in it.")
            alike = [own for own in map(parts_of, values) if own and own.keys() == parts.keys()]
            is_tuple, inner = isinstance(values[0], tuple), {}
            for key in parts:
                name = key if is_tuple else str(key)
                below = Leaf((*place.address, name)) if isinstance(place, Leaf) else place[name]
                inner[key] = structure([own[key] for own in alike], below)
            return tuple(inner.values()) if is_tuple else inner

        if all(result is None for result in results):
            raise DataError(f"{step.code.function!r} returned None. It must return the row.")
        self._steps[step.number] = step._replace(gives=structure(results, places))
        if clash := [at for at in new if at in self._sources and at not in gone]:
            raise DataError(
                f"read returns {describe(clash[0])}, which is also the name of the labels or the "
                "weights. Return it under another key."
            )
        sources: dict[Address, Address] = {}
        for address, source in self._sources.items():
            sources |= new if address in gone else {address: source}
        self._sources = sources | new
