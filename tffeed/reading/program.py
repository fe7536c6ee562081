"""What is called for each row, and the loop that calls it. This runs wherever the workers are."""

from collections.abc import Mapping, MutableSequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from tffeed.convert.copies import unshared
from tffeed.core.keys import Address, Array
from tffeed.reading.code import Code
from tffeed.reading.outcome import Allocate, Cells, Failure, Form, Outcome
from tffeed.reading.reader import Reader
from tffeed.reading.structures import Get, Put, discard, getter, putter, snapshot
from tffeed.reading.turns import Turn


class Step(NamedTuple):
    """One call. Its arguments and its result are dicts and tuples of `Leaf`."""

    number: int
    code: Code
    takes: tuple[Any, ...]
    gives: Any = None  # None until a result has been seen. Results are then kept whole.
    extras: tuple[str, ...] = ()  # Those that it declares of "training" and "rng".


@dataclass(frozen=True)
class Task:
    """Some rows to read."""

    cells: Mapping[Address, Array]
    index: Array  # What the user calls each row.
    places: Array  # With `key`, they fix each row's `rng`.
    key: int = 0
    training: bool = False

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice) -> "Task":
        cells = {address: own[rows] for address, own in self.cells.items()}
        return replace(self, cells=cells, index=self.index[rows], places=self.places[rows])


@dataclass(frozen=True, eq=False)
class Program:
    """A result's address starts with the number of its step."""

    steps: tuple[Step, ...]
    passes_on: tuple[Address, ...]  # Results that a later step takes.
    forms: Mapping[Address, Form | None]  # Results that are wanted.

    def for_travel(self, in_full: bool) -> "Program":
        steps = (step._replace(code=step.code.for_travel(in_full)) for step in self.steps)
        return replace(self, steps=tuple(steps))

    def blank(self, size: int, allocate: Allocate = np.empty) -> Outcome:
        return Outcome(
            {
                address: Cells(form and allocate((size, *form.shape), form.dtype))
                for address, form in self.forms.items()
            }
        )

    def run(
        self,
        task: Task,
        seconds: float,
        outcome: Outcome | None = None,
        allocate: Allocate = np.empty,
        turn: Turn | None = None,
        at: MutableSequence[int] | None = None,
    ) -> Outcome:
        """Read rows until the time is up, so that the rest of a slow task can go to others.

        `at[0]` is set to the row being read, for whoever finds this process dead.
        """
        outcome, at = outcome or self.blank(len(task), allocate), at or [0]
        calls = _Calls(self, task, outcome, allocate, turn)
        pairs = [(calls.call(step), calls.put(step)) for step in self.steps]
        start = perf_counter()
        deadline = start + seconds
        for row, at[0] in enumerate(task.index.tolist()):
            try:
                for call, put in pairs:
                    put(row, call(row))
            except BaseException as error:
                outcome.failures[row] = Failure(error, f"{type(error).__name__}: {error}")
            if perf_counter() > deadline:
                break
        outcome.size, outcome.seconds = row + 1, perf_counter() - start
        return outcome


class _Calls:
    """The steps of a program as functions of a row's number in one task."""

    def __init__(
        self, program: Program, task: Task, outcome: Outcome, allocate: Allocate, turn: Turn | None
    ) -> None:
        self._program, self._task, self._outcome = program, task, outcome
        self._allocate, self._turn = allocate, turn
        # A function may change its arguments in place, as it could in another process.
        self._cells = {address: unshared(own.tolist()) for address, own in task.cells.items()}
        self._cells |= {address: [None] * len(task) for address in program.passes_on}
        self._notes: dict[int, dict[str, Any]] = {}
        self._rngs: dict[int, np.random.Generator] = {}

    def call(self, step: Step) -> Get:
        function, notes, turn = step.code.function, self._notes, self._turn
        first, *rest = gets = [getter(structure, self._cells) for structure in step.takes]
        if isinstance(function, Reader):
            read = turn.aside(function.read) if turn else function.read
            return lambda row: read(first(row), notes.setdefault(row, {}))
        if not (rest or step.extras):
            return lambda row: function(first(row))
        extras: dict[str, Get] = {
            "rng": self._rng,
            "training": lambda row: self._task.training,
        }
        return lambda row: function(
            *[get(row) for get in gets], **{name: extras[name](row) for name in step.extras}
        )

    def _rng(self, row: int) -> np.random.Generator:
        """All steps of a row share one."""
        if row not in self._rngs:
            self._rngs = {row: np.random.default_rng([self._task.key, self._task.places[row]])}
        return self._rngs[row]

    def put(self, step: Step) -> Put:
        if step.gives is not None:
            return putter(step.gives, self._put_leaf)
        whole = self._outcome.columns[(step.number,)].others
        return lambda row, value: whole.__setitem__(row, snapshot(value))

    def _put_leaf(self, address: Address) -> Put:
        forms = self._program.forms
        keep: Put = discard
        if address in forms:
            keep = self._outcome.columns[address].putter(forms[address], self._allocate)
        if address not in self._program.passes_on:
            return keep
        cells = self._cells[address]

        def keep_and_pass_on(row: int, cell: Any) -> None:
            keep(row, cell)
            cells[row] = unshared(cell)

        return keep_and_pass_on
