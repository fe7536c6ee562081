"""Worker processes that last from epoch to epoch, and never outlive this one."""

import os
import signal
import threading
import time
import warnings
import weakref
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import psutil

from tffeed.core.machine import POLL_SECONDS, cores
from tffeed.reading.arena import IDLE, Arena
from tffeed.reading.outcome import Outcome
from tffeed.reading.program import Program, Task
from tffeed.reading.sites import Death, Here, Site, Wanted, finishes, with_code

_SMALLEST_ARENA = 256 << 10
_BESIDE_ARRAYS = 32 << 10
_ABANDONED_SECONDS = 3  # A task that nobody wants may run this long before its process is ended.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_live: "weakref.WeakSet[Processes]" = weakref.WeakSet()


class _Worker:
    """Each has a pool to itself, so that a death can be laid to its rows, and spares the rest."""

    def __init__(self, threads: int) -> None:
        from loky import ProcessPoolExecutor

        env = {name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS}
        env["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e18"  # It would take a data set for a leak.
        self.pool = ProcessPoolExecutor(1, initializer=_settle, initargs=(os.getpid(),), env=env)
        self.pool.submit(int)  # Starts the process.
        # That added a hook which waits for its tasks at exit, before `atexit` has a say. Later
        # hooks run first.
        threading._register_atexit(_end_all)  # type: ignore[attr-defined]
        self.tasks: dict[Arena, Task] = {}
        self.free: list[Arena] = []
        self.ended = False
        self.death: Death | None = None

    def end(self) -> None:
        self.ended = True
        self.pool.shutdown(wait=False, kill_workers=True)
        for arena in [*self.tasks, *self.free]:
            arena.remove()


class Processes(Site):
    seconds = 0.03

    def __init__(self, count: int) -> None:
        self._count, self._owner = count, os.getpid()
        self._workers: list[_Worker] = []
        self._arena_bytes = _SMALLEST_ARENA
        self._lock = threading.RLock()
        self._closed = self._impossible = False
        _live.add(self)

    def width(self, program: Program) -> int:
        return self._count

    def run(self, program: Program, task: Task, into: Outcome, wanted: Wanted) -> None:
        with self._lock:
            if worker := self._least_busy():
                arena = self._arena(worker, into.nbytes)
                # Fewer rows if it is small: the pipe gets slower as its messages grow.
                room = max(arena.size, _SMALLEST_ARENA) - _BESIDE_ARRAYS
                task = worker.tasks[arena] = task[: max(1, room * len(task) // max(1, into.nbytes))]
        if not worker:
            return Here().run(program, task, into, wanted)
        try:
            message, needed = with_code(partial(self._send, worker, task, arena, wanted), program)
            into.copy_from(arena.unpack(message))
            self._arena_bytes = max(self._arena_bytes, needed)
        except RuntimeError as error:
            if worker.death or (isinstance(error, BrokenExecutor) and not worker.ended):
                raise self._bury(worker).error() from error
            if not worker.ended:  # If we ended it, its rows go to another.
                raise
        finally:
            with self._lock:
                del worker.tasks[arena]
                worker.free.append(arena)

    def _send(
        self, worker: _Worker, task: Task, arena: Arena, wanted: Wanted, program: Program
    ) -> Any:
        future = worker.pool.submit(_serve, program, task, self.patience, arena.name)
        unwanted = 0.0
        while not finishes(future):
            unwanted += 0 if wanted() else POLL_SECONDS
            if unwanted > _ABANDONED_SECONDS:
                with self._lock:
                    worker.end()
            if worker.ended:
                raise BrokenExecutor
        return future.result()

    def _least_busy(self) -> _Worker | None:
        if self._closed:
            raise InterruptedError("The workers have ended.")
        self._workers = [worker for worker in self._workers if not worker.ended]
        try:
            while len(self._workers) < self._count and not self._impossible:
                self._workers.append(_Worker(max(1, cores() // self._count)))
        except (OSError, AssertionError) as error:
            # Even a semaphore needs room in /dev/shm, and a daemon may have no children.
            self._impossible = True
            warnings.warn(
                f"Only {len(self._workers)} of {self._count} worker processes could be started, "
                f"so reading is slower: {error}",
                stacklevel=1,
            )
        return min(self._workers, key=lambda worker: len(worker.tasks), default=None)

    def _arena(self, worker: _Worker, nbytes: int) -> Arena:
        self._arena_bytes = max(self._arena_bytes, nbytes + _BESIDE_ARRAYS)
        arena = worker.free.pop() if worker.free else Arena(None)
        if arena.size < self._arena_bytes:
            larger = Arena.create(
                self._arena_bytes * 5 // 4, max(_SMALLEST_ARENA, arena.size * 5 // 4)
            )
            if larger.name:
                arena.remove()
                arena = larger
        arena.at[0] = IDLE
        return arena

    def _bury(self, worker: _Worker) -> Death:
        with self._lock:
            if worker.death is None:
                rows = [row for task in worker.tasks.values() for row in task.index.tolist()]
                begun = [arena.at[0] for arena in worker.tasks if arena.at[0] != IDLE]
                worker.death = Death(rows, begun[0] if begun else None)
                worker.end()
            return worker.death

    def close(self) -> None:
        if os.getpid() != self._owner:
            return  # A forked child must not end its parent's workers.
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.end()
            self._workers = []


def _end_all() -> None:
    for processes in list(_live):
        processes.close()


# The rest runs in the worker.


def _settle(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A notebook goes on after Ctrl-C.
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _follow(parent: int) -> None:
    """End with the parent, even if that is killed."""
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)


_attach = lru_cache(2 * Processes.queued)(Arena.attach)


def _serve(program: Program, task: Task, seconds: float, name: str | None) -> Any:
    arena = _attach(name)
    arena.clear()
    outcome = program.run(task, seconds, allocate=arena.allocate, at=arena.at)
    arena.at[0] = IDLE
    return arena.pack(outcome)
