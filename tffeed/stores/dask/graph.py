"""Compute some partitions of dask collections at a time, without redoing what they share."""

import sys
import threading
import uuid
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import dask
import dask.array
import dask.system
import dask.threaded
from dask.sizeof import sizeof
from dask.utils import key_split

from tffeed.core.keys import KeyPath
from tffeed.stores.dask import internals
from tffeed.stores.dask.internals import DataNode, Task, TaskRef
from tffeed.stores.dask.isolation import Key, Tasks
from tffeed.stores.dask.marks import marks_of, moved, n_rows_in

Call = tuple[Callable[..., Any], Sequence[Key]]  # A function, and the keys of its arguments.
Deliver = Callable[[int, Any], None]

_WIDELY_SHARED = 16  # A task that this many chunks need is kept; one that fewer need is redone.
_MOST_KEPT_BYTES = 1 << 30

_this_thread = threading.local()


def active_client() -> Any:
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def _local_threads() -> int:
    """dask's own settings count: readers that are not thread-safe rely on them."""
    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return int(dask.config.get("num_workers", None) or dask.system.cpu_count())


def parallelism() -> int:
    client = active_client()
    return _local_threads() if client is None else max(1, sum(client.nthreads().values()))


class Graph:
    """The tasks behind some collections, and the partition keys of each."""

    def __init__(self, leaves: Mapping[KeyPath, Any], kept: dict[tuple[Any, Key], Any]) -> None:
        """`kept` holds shared results by client and key, and may serve several graphs."""
        self._kept, self._lock = kept, threading.Lock()
        self._shared: set[Key] = set()
        self._redone: set[Key] = set()  # Needed by several chunks, but too few to be kept.
        # Arrays are optimised only in `_compute`: here, each would get its own copy of a step.
        frames = internals.lowered({at: c for at, c in leaves.items() if hasattr(c, "divisions")})
        plans = {**leaves, **frames}
        self.shuffled = {path for path, plan in frames.items() if internals.has_shuffle(plan)}
        self.keys: dict[KeyPath, list[Key]] = {
            at: list(dask.core.flatten(p.__dask_keys__())) for at, p in plans.items()
        }
        self._tasks = Tasks(internals.tasks_of(plans.values()))
        if internals.shuffles_by_chance(self._tasks.nodes):
            raise ValueError(
                "This dask collection holds a disk or peer-to-peer shuffle, which orders rows by "
                "chance, so x and y could not be paired. Pass the frame instead of arrays made "
                'from it, build it with the shuffle method "tasks", or write it out.'
            )

    def find_shared(self, needs: Sequence[Iterable[Key]]) -> None:
        """Mark the tasks that several of these groups of keys depend on."""
        widely = min(len(needs), _WIDELY_SHARED)
        users: dict[Key, set[int]] = {}
        for user, keys in enumerate(needs):
            for key in keys:
                users.setdefault(key, set()).add(user)
        for key in reversed(self._tasks.ancestry(list(users))):
            own, task = users.pop(key, None), self._tasks.nodes[key]
            if not own or isinstance(task, DataNode):
                continue
            if len(own) >= widely > 1:
                self._shared.add(key)
                continue
            if len(own) > 1:
                self._redone.add(key)
            for needed in task.dependencies:
                users.setdefault(needed, set()).update(own)

    def keep_what_moves_rows(self, n_rows: int) -> None:
        """A step that orders rows by chance must run only once, or rows are lost or mispaired."""
        twice = set(self._redone)
        outputs = [key for keys in self.keys.values() for key in keys]
        if self._keeps_rows(n_rows):  # What they were made from may be needed beside them.
            live = set(self._tasks.ancestry(outputs, self._shared)) - self._shared
            twice |= live.intersection(self._tasks.ancestry(self._shared))
        if self._moves_rows(twice, self._results()):
            self._shared |= twice
            self._shared.intersection_update(self._tasks.ancestry(outputs, self._shared))
            self._kept = {}  # They are all made anew, in one computation.

    def keeps_rows_by_chance(self, n_rows: int) -> bool:
        """Whether another process would get other rows from the kept results."""
        keys, nodes = self._shared, self._tasks.nodes
        if not self._keeps_rows(n_rows):  # A mean would cost a pass; a list of files does not.
            keys = {
                key
                for key in keys
                if not any(isinstance(nodes.get(own), Task) for own in nodes[key].dependencies)
            }
        return self._moves_rows(keys, {})

    def share_a_step(self, groups: Iterable[Sequence[Key]]) -> bool:
        common = set.intersection(
            *(set(self._tasks.ancestry(keys, self._shared)) for keys in groups)
        )
        return any(not isinstance(self._tasks.nodes[key], DataNode) for key in common)

    def run(self, calls: Mapping[int, Call], deliver: Deliver) -> None:
        """Call each function on the results of its keys, and deliver what it returns."""
        self._compute(calls, deliver, self._results())

    def result(self, function: Callable[..., Any], keys: Sequence[Key]) -> Any:
        return self._gather([(function, keys)], self._results())[0]

    def _keeps_rows(self, n_rows: int) -> bool:
        """Unlike a mean or a vocabulary."""
        counts = self._gather([(n_rows_in, [key]) for key in self._shared], self._results())
        return bool(2 * sum(counts) >= n_rows)

    def _moves_rows(self, keys: Collection[Key], kept: Mapping[Key, Any]) -> bool:
        """Compute two tasks of each kind as usual, and again from only these kept results."""
        kinds: dict[Any, list[Key]] = {}
        for key in sorted(keys, key=str):
            if not isinstance(self._tasks.nodes[key], DataNode):
                kind = key[0] if isinstance(key, tuple) else key_split(key)
                kinds.setdefault(kind, []).append(key)
        chosen = {key for own in kinds.values() for key in (own[0], own[-1])}
        calls = [(partial(marks_of, [("task",)]), [key]) for key in chosen]
        return any(map(moved, self._gather(calls, self._results()), self._gather(calls, kept)))

    def _gather(self, calls: Sequence[Call], kept: Mapping[Key, Any]) -> list[Any]:
        results: list[Any] = [None] * len(calls)
        if calls:
            self._compute(dict(enumerate(calls)), results.__setitem__, kept)
        return results

    def _compute(
        self, calls: Mapping[int, Call], deliver: Deliver, kept: Mapping[Key, Any]
    ) -> None:
        client = active_client()
        needed = [key for _, keys in calls.values() for key in keys]
        graph, names = self._tasks.computation(needed, kept, client is not None)
        wanted = [names[key] for key in needed if names.get(key) in graph]
        if len(graph) > len(wanted):  # This fuses chains of steps, and slices with their reads.
            graph = dict(dask.array.optimize(graph, wanted))
        name = f"tffeed-{uuid.uuid4().hex}"
        outputs = {(name, number): number for number in calls}
        for key, number in outputs.items():
            function, keys = calls[number]
            if client is None:
                function = partial(_deliver_result, deliver, number, function)
            graph[key] = Task(key, function, *(TaskRef(names.get(own, own)) for own in keys))
        if client is None:
            _compute_here(graph, list(outputs))
            return
        import distributed

        futures = client.get(graph, list(outputs), sync=False)
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                deliver(outputs[future.key], future.result())
                future.release()
        finally:
            for future in futures:
                future.release()

    def _results(self) -> dict[Key, Any]:
        """The shared results, computed at the first call and after a failure."""
        client = active_client()
        owner = None if client is None else client.id
        with self._lock:
            held = {
                key: result
                for key in self._shared
                if (result := self._kept.get((owner, key))) is not None
                and getattr(result, "status", None) not in ("error", "cancelled")
            }
            if missing := list(self._shared - held.keys()):
                held |= zip(missing, self._compute_shared(missing, held, client), strict=True)
                self._kept |= {(owner, key): result for key, result in held.items()}
        return held

    def _compute_shared(self, keys: list[Key], kept: Mapping[Key, Any], client: Any) -> Any:
        graph, names = self._tasks.computation(keys, kept, client is not None)
        if client is not None:
            return client.get(graph, [names[key] for key in keys], sync=False)
        wanted, size = set(keys), 0

        def weigh(key: Key, result: Any, *_: Any) -> None:
            nonlocal size
            size += sizeof(result) if key in wanted else 0
            if size > _MOST_KEPT_BYTES:
                raise ValueError(
                    "The partitions of this dask collection depend on more than "
                    f"{_MOST_KEPT_BYTES >> 30} GiB of shared work (set_index, a merge, a split "
                    "into many, or a random order), which cannot be redone for each. Call "
                    ".persist() on it, or write it out (to_parquet, to_zarr) and feed that."
                )

        computed = _compute_here(graph, keys, callbacks=[(None, None, None, weigh, None)])
        return [DataNode(key, result) for key, result in zip(keys, computed, strict=True)]


def _deliver_result(
    deliver: Deliver, number: int, function: Callable[..., Any], *inputs: Any
) -> None:
    deliver(number, function(*inputs))


def _compute_here(graph: dict[Key, Any], keys: list[Any], **options: Any) -> Any:
    # A pool lives as long as the pass's thread that calls it. dask's own would outlive that, and
    # new threads for every buffer would each leave freed memory in another of malloc's arenas.
    owner = getattr(_this_thread, "owner", None) or _PoolOwner()
    if threading.current_thread() is not threading.main_thread():
        _this_thread.owner = owner
    try:
        return dask.threaded.get(graph, keys, pool=owner.pool, **options)
    finally:
        del owner  # An error's traceback keeps this frame.


class _PoolOwner:
    """Ends its threads when it is dropped, whatever still refers to the pool."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_local_threads(), "tffeed-dask")
        weakref.finalize(self, self.pool.shutdown, wait=False)
