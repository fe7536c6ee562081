"""Where a task runs: on a thread of this process, or on the user's executor or dask client."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tffeed.convert.kinds import is_a
from tffeed.core.errors import DataError, listing
from tffeed.core.machine import POLL_SECONDS, cores
from tffeed.reading.code import NotHere
from tffeed.reading.outcome import Outcome
from tffeed.reading.program import Program, Task
from tffeed.reading.turns import Turn

_MOST_WIDTH = 256  # Each task in flight has a thread here that waits for it.

Wanted = Callable[[], bool]


class Site(ABC):
    seconds = 0.01  # Tasks this long hide what it costs to hand one over.
    queued = 2  # Tasks in flight for each worker. With two, none waits for its next.

    @abstractmethod
    def width(self, program: Program) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def run(self, program: Program, task: Task, into: Outcome, wanted: Wanted) -> None:
        """Fill `into`, unless it ceases to be wanted."""

    def close(self) -> None:  # noqa: B027
        """End whatever it started."""

    @property
    def patience(self) -> float:
        """After this long, a task hands back the rows that it has not begun."""
        return 4 * self.seconds


class Here(Site):
    queued = 1

    def width(self, program: Program) -> int:
        return cores() if any(step.code.is_own for step in program.steps) else 1

    def run(self, program: Program, task: Task, into: Outcome, wanted: Wanted) -> None:
        turn = Turn(step.code.function for step in program.steps if not step.code.is_own)
        with turn:
            if wanted():
                program.run(task, self.patience, into, turn=turn)


class OnThreads(Site):
    seconds = 0.02

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def width(self, program: Program) -> int:
        return min(_MOST_WIDTH, getattr(self._executor, "_max_workers", None) or 16 * cores())

    def run(self, program: Program, task: Task, into: Outcome, wanted: Wanted) -> None:
        _result(self._executor.submit(program.run, task, self.patience, into), wanted)


class OnExecutor(OnThreads):
    """One whose workers may be other processes."""

    def run(self, program: Program, task: Task, into: Outcome, wanted: Wanted) -> None:
        def attempt(program: Program) -> Any:
            # As a partial, since dask would look for its own tasks among the arguments.
            return _result(self._executor.submit(partial(program.run, task, self.patience)), wanted)

        try:
            outcome = with_code(attempt, program)
        except Exception as error:
            if isinstance(error, BrokenExecutor) or is_a(error, "distributed", "KilledWorker"):
                raise Death(task.index.tolist()).error() from error
            raise
        if outcome:
            into.copy_from(outcome)


class OnCluster(OnExecutor):
    seconds = 0.1

    def __init__(self, client: Any) -> None:
        super().__init__(client.get_executor(pure=False))
        self._client = client

    def width(self, program: Program) -> int:
        return min(_MOST_WIDTH, max(1, sum(self._client.nthreads().values())))


def site_on(executor: Any) -> Site:
    if isinstance(executor, ThreadPoolExecutor):
        return OnThreads(executor)
    return OnCluster(executor) if hasattr(executor, "get_executor") else OnExecutor(executor)


def with_code(attempt: Callable[[Program], Any], program: Program) -> Any:
    """Large functions and data sets travel only to a worker that turns out to lack them."""
    try:
        return attempt(program.for_travel(in_full=False))
    except NotHere:
        return attempt(program.for_travel(in_full=True))


def _result(future: Any, wanted: Wanted) -> Any:
    while wanted():
        if finishes(future):
            return future.result()
    future.cancel()
    return None


def finishes(future: Any) -> bool:
    """Whether it is done after a short wait."""
    with suppress(TimeoutError):
        future.exception(POLL_SECONDS)
    return bool(future.done())


class Death(NamedTuple):
    """Of a worker: the rows that it had, and the one that it was reading, if that is known."""

    rows: list[int]
    culprit: int | None = None

    def error(self) -> DataError:
        during = "" if self.culprit is None else f" while it read row {self.culprit}"
        rows = listing(self.rows, 12 if during else len(self.rows))
        return DataError(
            f"A worker died{during}. It had the rows {rows}. "
            "A crash in native code does that, and so does running out of memory."
        )
