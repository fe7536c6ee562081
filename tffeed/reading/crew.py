"""Keep every worker busy with the jobs of all passes."""

import atexit
import os
import threading
import weakref
from collections import deque
from typing import Any

from tffeed.reading.jobs import Claim, Pace, Queue
from tffeed.reading.processes import Processes
from tffeed.reading.program import Program
from tffeed.reading.sites import Here, Site, site_on

_live: "weakref.WeakSet[_Dispatcher]" = weakref.WeakSet()


class Crew:
    """The workers of a feeder and its parts. They start at first use and end with the last user."""

    def __init__(self, workers: Any) -> None:
        self._workers, self._by_process = workers, dict[int, _Dispatcher]()

    def queue(self, program: Program, pace: Pace) -> Queue:
        """For one pass, which must hold on to the crew for as long as it runs."""
        if os.getpid() not in self._by_process:  # A forked child has none of its parent's threads.
            dispatcher = _Dispatcher(_site(self._workers))
            weakref.finalize(self, dispatcher.close).atexit = False
            self._by_process.setdefault(os.getpid(), dispatcher)
        return self._by_process[os.getpid()].queue(program, pace)

    def __reduce__(self) -> tuple[Any, ...]:
        return Crew, (self._workers,)


def _site(workers: Any) -> Site:
    if workers is None:
        return Here()
    return Processes(workers) if isinstance(workers, int) else site_on(workers)


class _Dispatcher:
    """Threads that each see one task at a time through a site."""

    def __init__(self, site: Site) -> None:
        self._site, self._process = site, os.getpid()
        self._changed = threading.Condition()
        self._queues: deque[Queue] = deque()
        self._threads: list[threading.Thread] = []
        self._closed = False
        _live.add(self)

    def queue(self, program: Program, pace: Pace) -> Queue:
        queue = Queue(program, pace, self._site, self._changed)
        with self._changed:
            self._queues.append(queue)
            while len(self._threads) < queue.width * self._site.queued:
                thread = threading.Thread(target=self._work, name="tffeed-crew", daemon=True)
                thread.start()
                self._threads.append(thread)
        return queue

    def close(self, patience: float = 0) -> None:
        if os.getpid() != self._process:
            return
        with self._changed:
            self._closed = True
            for queue in list(self._queues):
                queue.close()
            self._changed.notify_all()
        for thread in self._threads if patience else ():
            thread.join(patience / len(self._threads))

    def _work(self) -> None:
        while self._read_next():
            pass
        self._site.close()  # Not in `close`, which the garbage collector calls on any thread.

    def _read_next(self) -> bool:
        with self._changed:
            while not (self._closed or (claimed := self._claim())):
                self._changed.wait()
            if self._closed or not claimed:
                return False
            self._changed.notify()  # There may be more.
        queue, claim = claimed
        queue.read(claim)
        return True

    def _claim(self) -> tuple[Queue, Claim] | None:
        """Passes take turns, so that validation does not wait for all that training reads ahead."""
        self._queues = deque(queue for queue in self._queues if not queue.closed)
        for _ in range(len(self._queues)):
            self._queues.rotate()
            if claim := self._queues[0].claim():
                return self._queues[0], claim
        return None


@atexit.register
def _close_all() -> None:
    # A daemon thread that is still inside native code can crash the interpreter's shutdown.
    for dispatcher in list(_live):
        dispatcher.close(patience=2)
