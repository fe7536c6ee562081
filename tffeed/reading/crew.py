"""Cut the rows that passes ask for into tasks, and keep every worker busy with them."""

import atexit
import os
import statistics
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tffeed.core.buffers import empty
from tffeed.core.machine import POLL_SECONDS
from tffeed.reading.processes import Processes
from tffeed.reading.program import Outcome, Program, Task
from tffeed.reading.sites import Here, Site, site_on

_TASK_BYTES = 16 << 20
MOST_BYTES_AHEAD = 64 << 20
_FIRST_JOBS = 4  # Read ahead for a pass that has taken nothing yet. It may only want a look.

_live: "weakref.WeakSet[_Lanes]" = weakref.WeakSet()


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

    def __init__(self, queue: "Queue", task: Task, number: int) -> None:
        self.queue, self.task, self.number = queue, task, number
        self.open = [range(len(task))]  # The rows that no worker has.
        self.outcome: Outcome | None = None
        self.nbytes = 0
        self.error: BaseException | None = None
        self.done = threading.Event()


class Queue:
    """The jobs of one pass, which are begun in order."""

    def __init__(self, crew: "Crew", program: Program, pace: Pace) -> None:
        self._crew, self._lanes = crew, crew.lanes()  # Its workers last as long as the pass.
        self.program, self.pace, self.width = program, pace, self._lanes.site.width(program)
        self.jobs: list[Job] = []  # Those that are not done.
        self.closed = False
        self.held = 0  # The bytes that have been read, and not yet collected.
        self._submitted = self._collected = self._waiting = self._due = 0
        self._lanes.add(self)

    @property
    def rows_at_once(self) -> int:
        """Those that all workers together read in the time of one task."""
        return self.width * self.pace.rows(self._lanes.site.seconds)

    def task_rows(self, job: Job) -> int:
        """All workers share the first job, and what is left near the end."""
        rows = sum(len(own.task) for own in self.jobs) if job.number else len(job.task)
        shares = self.width * (self._lanes.site.queued if job.number else 1)
        return min(-(-rows // shares), self.pace.rows(self._lanes.site.seconds))

    def submit(self, task: Task) -> Job:
        job = Job(self, task, self._submitted)
        with self._lanes.changed:
            self._submitted += 1
            self.jobs.append(job)
            if self.closed:
                job.done.set()
            self._lanes.changed.notify()
        return job

    def finishes(self, job: Job) -> bool:
        """Whether it is done after a short wait."""
        with self._awaited(job):
            return job.done.wait(POLL_SECONDS)

    @contextmanager
    def _awaited(self, job: Job) -> Iterator[None]:
        with self._lanes.changed:
            self._waiting, self._due = self._waiting + 1, max(self._due, job.number)
            self._lanes.changed.notify()
        try:
            yield
        finally:
            with self._lanes.changed:
                self._waiting -= 1

    def result(self, job: Job) -> Outcome:
        with self._awaited(job):
            job.done.wait()
        with self._lanes.changed:
            self._collected, self.held = self._collected + 1, self.held - job.nbytes
            self._lanes.changed.notify()
        outcome, job.outcome = job.outcome, None
        if job.error or self.closed or outcome is None:
            raise job.error or InterruptedError("The pass was closed.")
        return outcome

    def next_job(self) -> Job | None:
        """While someone waits for a slow row, the other workers go as far ahead as they can."""
        job = next((job for job in self.jobs if job.open), None)
        if job is None or job.number <= self._due:
            return job
        near = self._waiting or job.number < _FIRST_JOBS + 2 * self._collected
        return job if near and self.held < MOST_BYTES_AHEAD else None

    def close(self) -> None:
        if sys.is_finalizing():
            return  # The interpreter has ended the threads, perhaps while one held the lock.
        with self._lanes.changed:
            self.closed = True
            if self in self._lanes.queues:
                self._lanes.queues.remove(self)
            while self.jobs:
                self.jobs.pop().done.set()


class _Lanes:
    """Threads that each see one task at a time through its site."""

    def __init__(self, site: Site) -> None:
        self.site, self.process = site, os.getpid()
        self.changed = threading.Condition()
        self.queues: deque[Queue] = deque()
        self._threads: list[threading.Thread] = []
        self._closed = False
        _live.add(self)

    def add(self, queue: Queue) -> None:
        with self.changed:
            self.queues.append(queue)
            while len(self._threads) < queue.width * self.site.queued:
                thread = threading.Thread(target=self._work, name="tffeed-lane", daemon=True)
                thread.start()
                self._threads.append(thread)

    def close(self, patience: float = 0) -> None:
        if os.getpid() != self.process:
            return
        with self.changed:
            self._closed = True
            for queue in list(self.queues):
                queue.close()
            self.changed.notify_all()
        for thread in self._threads if patience else ():
            thread.join(patience / len(self._threads))

    def _work(self) -> None:
        while self._run_next():
            pass
        self.site.close()  # Not in `close`, which the garbage collector calls on any thread.

    def _run_next(self) -> bool:
        with self.changed:
            while not (self._closed or (claim := self._claim())):
                self.changed.wait()
            if self._closed or not claim:
                return False
            self.changed.notify()  # There may be more.
        job, rows, whole = claim
        queue, cut = job.queue, slice(rows.start, rows.stop)
        part = whole.part(cut)
        try:
            self.site.run(queue.program, job.task[cut], part, lambda: not queue.closed)
        except BaseException as error:
            job.error = job.error or error
        nbytes = part.size * part.nbytes // len(rows) + part.other_bytes
        with self.changed:
            whole.absorb(part, rows.start)
            job.nbytes, queue.held = job.nbytes + nbytes, queue.held + nbytes
            if part.size:
                queue.pace.record(part, nbytes)
            if rest := rows[part.size :]:
                job.open.insert(0, rest)
            if (job.error or whole.size == len(job.task)) and job in queue.jobs:
                queue.jobs.remove(job)
                job.done.set()
        return True

    def _claim(self) -> tuple[Job, range, Outcome] | None:
        """Passes take turns, so that validation does not wait for all that training reads ahead."""
        for _ in range(len(self.queues)):
            self.queues.rotate()
            if self.queues and (job := self.queues[0].next_job()):
                queue, rows = job.queue, job.open.pop(0)
                pieces = max(1, round(len(rows) / queue.task_rows(job)))
                if rest := rows[-(-len(rows) // pieces) :]:
                    job.open.insert(0, rest)
                job.outcome = job.outcome or queue.program.blank(len(job.task), empty)
                return job, rows[: len(rows) - len(rest)], job.outcome
        return None


class Crew:
    """The workers of a feeder and its parts. They start at first use and end with the last user."""

    def __init__(self, workers: Any) -> None:
        self._workers, self._lanes = workers, dict[int, _Lanes]()

    def lanes(self) -> _Lanes:
        if os.getpid() not in self._lanes:  # A forked child has none of its parent's threads.
            lanes = _Lanes(self._site())
            weakref.finalize(self, lanes.close).atexit = False
            self._lanes.setdefault(os.getpid(), lanes)
        return self._lanes[os.getpid()]

    def _site(self) -> Site:
        if self._workers is None:
            return Here()
        return (
            Processes(self._workers) if isinstance(self._workers, int) else site_on(self._workers)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Crew, (self._workers,)


@atexit.register
def _close_all() -> None:
    # A daemon thread that is still inside native code can crash the interpreter's shutdown.
    for lanes in list(_live):
        lanes.close(patience=2)
