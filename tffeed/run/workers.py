"""Threads that work ahead of a consumer, and never keep the process from exiting."""

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from tffeed.core.machine import POLL_SECONDS

T = TypeVar("T")

_live: "weakref.WeakSet[Workers]" = weakref.WeakSet()


class Workers:
    """Runs jobs in the order given; with no threads, at once.

    ThreadPoolExecutor would finish its queue before exiting.
    """

    def __init__(self, most_threads: int) -> None:
        self._most_threads = most_threads
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._closed = False
        _live.add(self)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        if self._closed:
            raise InterruptedError("The pass was closed.")
        future: Future[T] = Future()
        if not self._most_threads:
            try:
                future.set_result(job())
            except Exception as error:  # It comes after the blocks before it.
                future.set_exception(error)
            return future
        self._jobs.put((future, job))
        if len(self._threads) < self._most_threads:
            thread = threading.Thread(target=self._work, name="tffeed-worker", daemon=True)
            thread.start()
            self._threads.append(thread)
        return future

    def closed(self) -> bool:
        return self._closed

    def close(self, patience: float = POLL_SECONDS) -> None:
        """Drop the jobs that have not begun, and wait a moment for those that have."""
        self._closed = True
        for _ in self._threads:
            self._jobs.put(None)
        deadline = time.monotonic() + patience
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        while self._run(self._jobs.get()):
            pass

    def _run(self, task: tuple[Future[Any], Callable[[], Any]] | None) -> bool:
        if task is None:
            return False
        future, job = task
        try:
            if self._closed:
                future.cancel()
            else:
                future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        return True


def ahead(items: Iterable[T], depth: int) -> Iterator[T]:
    """The same items, each taken from `items` `depth` steps before it is handed on."""
    waiting: deque[T] = deque()
    for item in items:
        waiting.append(item)
        del item  # It may hold a whole buffer.
        if len(waiting) > depth:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def results(futures: Iterable[Future[T] | None]) -> Iterator[T | None]:
    """Each result in turn, with None after each short wait."""
    for future in futures:
        while future and not future.done():
            try:
                future.exception(POLL_SECONDS)
            except TimeoutError:
                yield None
        yield future.result() if future else None


@atexit.register
def _close_all() -> None:
    # A daemon thread that is still inside native code can crash the interpreter's shutdown.
    for workers in list(_live):
        workers.close(patience=2)
