"""The rows that one pass has asked for: which to read next, and how many in one task."""

import statistics
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tffeed.core.buffers import empty
from tffeed.core.machine import POLL_SECONDS
from tffeed.reading.outcome import Outcome
from tffeed.reading.program import Program, Task
from tffeed.reading.sites import Site

MOST_BYTES_AHEAD = 64 << 20
_TASK_BYTES = 16 << 20
_FIRST_JOBS = 4  # Read ahead for a pass that has taken nothing yet. It may only want a look.


class Pace:
    """What a row has cost lately. One slow row does not move it."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=5)
        self.seconds = 1.0
        self.row_bytes = 1

    def record(self, outcome: Outcome, nbytes: int) -> None:
        self.row_bytes = 1 + nbytes // outcome.size
        self._recent.append(max(1e-7, outcome.seconds / outcome.size))
        self.seconds = statistics.median_low(self._recent)

    def rows(self, seconds: float) -> int:
        return max(1, min(int(seconds / self.seconds), _TASK_BYTES // self.row_bytes))


class Job:
    """Rows whose results are wanted together."""

    def __init__(self, task: Task, number: int) -> None:
        self.task, self.number = task, number
        self.unclaimed = [range(len(task))]
        self.outcome: Outcome | None = None
        self.nbytes = 0
        self.error: BaseException | None = None
        self.done = threading.Event()


class Claim(NamedTuple):
    """Some rows of a job, which one worker is to read."""

    job: Job
    rows: range
    outcome: Outcome  # Of the whole job.


class Queue:
    """The jobs of one pass, which are begun in order. `changed` is shared with the crew."""

    def __init__(
        self, program: Program, pace: Pace, site: Site, changed: threading.Condition
    ) -> None:
        self._program, self.pace, self._site, self._changed = program, pace, site, changed
        self.width = site.width(program)
        self.closed = False
        self._jobs: list[Job] = []  # Those that are not done.
        self._held = 0  # The bytes that have been read, and not yet collected.
        self._submitted = self._collected = 0
        self._waiting = self._due = 0  # How many threads wait, and the last job waited for.

    # For the pass.

    @property
    def rows_at_once(self) -> int:
        """Those that all workers together read in the time of one task."""
        return self.width * self.pace.rows(self._site.seconds)

    def submit(self, task: Task) -> Job:
        with self._changed:
            job, self._submitted = Job(task, self._submitted), self._submitted + 1
            self._jobs.append(job)
            if self.closed:
                job.done.set()
            self._changed.notify()
        return job

    def finishes(self, job: Job) -> bool:
        """Whether it is done after a short wait."""
        with self._awaited(job):
            return job.done.wait(POLL_SECONDS)

    def result(self, job: Job) -> Outcome:
        with self._awaited(job):
            job.done.wait()
        with self._changed:
            self._collected, self._held = self._collected + 1, self._held - job.nbytes
            self._changed.notify()
        outcome, job.outcome = job.outcome, None
        if job.error or self.closed or outcome is None:
            raise job.error or InterruptedError("The pass was closed.")
        return outcome

    def close(self) -> None:
        if sys.is_finalizing():
            return  # The interpreter has ended the threads, perhaps while one held the lock.
        with self._changed:
            self.closed = True
            while self._jobs:
                self._jobs.pop().done.set()
            self._changed.notify()  # So that the crew lets go of the user's code.

    @contextmanager
    def _awaited(self, job: Job) -> Iterator[None]:
        with self._changed:
            self._waiting, self._due = self._waiting + 1, max(self._due, job.number)
            self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                self._waiting -= 1

    # For the crew.

    def claim(self) -> Claim | None:
        """The next rows to read, if any are wanted. The caller holds the lock."""
        job = next((job for job in self._jobs if job.unclaimed), None)
        if job is None or not self._may_begin(job):
            return None
        rows = job.unclaimed.pop(0)
        tasks = max(1, round(len(rows) / self._task_rows(job)))
        size = -(-len(rows) // tasks)
        if rest := rows[size:]:
            job.unclaimed.insert(0, rest)
        job.outcome = job.outcome or self._program.blank(len(job.task), empty)
        return Claim(job, rows[:size], job.outcome)

    def read(self, claim: Claim) -> None:
        """Rows that the task did not get to are left for the next claim."""
        job, rows, whole = claim
        part = whole.part(own := slice(rows.start, rows.stop))
        try:
            self._site.run(self._program, job.task[own], part, lambda: not self.closed)
        except BaseException as error:
            job.error = job.error or error
        nbytes = part.size * part.nbytes // len(rows) + part.other_bytes
        with self._changed:
            whole.absorb(part, rows.start)
            job.nbytes, self._held = job.nbytes + nbytes, self._held + nbytes
            if part.size:
                self.pace.record(part, nbytes)
            if rest := rows[part.size :]:
                job.unclaimed.insert(0, rest)
            if (job.error or whole.size == len(job.task)) and job in self._jobs:
                self._jobs.remove(job)
                job.done.set()

    def _may_begin(self, job: Job) -> bool:
        """While someone waits for a slow row, the other workers go as far ahead as they can."""
        near = self._waiting > 0 or job.number < _FIRST_JOBS + 2 * self._collected
        return job.number <= self._due or (near and self._held < MOST_BYTES_AHEAD)

    def _task_rows(self, job: Job) -> int:
        """All workers share the first job, and what is left near the end."""
        rows = sum(len(own.task) for own in self._jobs) if job.number else len(job.task)
        shares = self.width * (self._site.queued if job.number else 1)
        return min(-(-rows // shares), self.pace.rows(self._site.seconds))
