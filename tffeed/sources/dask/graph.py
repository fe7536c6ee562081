"""Compute some partitions of dask collections at a time, without redoing what they share."""

import sys
import threading
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import dask
import dask.system
import dask.threaded
from dask.sizeof import sizeof

from tffeed.sources.dask import internals
from tffeed.sources.dask.internals import DataNode, Task, TaskRef

Key = Hashable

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

    def __init__(self, collections: Sequence[Any], kept: dict[tuple[Any, Key], Any]) -> None:
        """`kept` holds shared results by client and key, and may serve several graphs."""
        self._kept = kept
        self._tasks: dict[Key, Any] = {}
        self.keys: list[list[Key]] = []
        self._shared: set[Key] = set()
        self.shuffled: list[bool] = []
        arrays = iter(
            dask.optimize(*(each for each in collections if not hasattr(each, "divisions")))
        )
        for collection in collections:
            is_frame = hasattr(collection, "divisions")
            plan = internals.lowered(collection) if is_frame else next(arrays)
            self.shuffled.append(is_frame and internals.has_shuffle(plan))
            self._tasks |= internals.tasks_of(plan)
            self.keys.append(list(dask.core.flatten(plan.__dask_keys__())))
        if internals.shuffles_by_chance(self._tasks):
            raise ValueError(
                "This dask collection holds a disk or peer-to-peer shuffle, which orders rows by "
                "chance, so x and y could not be paired. Pass the frame instead of arrays made "
                'from it, build it with the shuffle method "tasks", or write it out.'
            )

    def find_shared(self, needs: Sequence[Iterable[Key]]) -> None:
        """Mark the tasks that many of these groups of keys depend on."""
        widely = min(len(needs), _WIDELY_SHARED)
        users: dict[Key, set[int]] = {}
        for user, keys in enumerate(needs):
            for key in keys:
                users.setdefault(key, set()).add(user)
        for key in reversed(self._ancestry(list(users), ())):
            own = users.pop(key, None)
            if own and len(own) >= widely > 1:
                if not isinstance(self._tasks[key], DataNode):
                    self._shared.add(key)
            elif own:
                for needed in self._tasks[key].dependencies & self._tasks.keys():
                    users.setdefault(needed, set()).update(own)

    def run(
        self,
        calls: Mapping[int, tuple[Callable[..., Any], Sequence[Key]]],
        deliver: Callable[[int, Any], None],
    ) -> None:
        """Call each function on the results of its keys, and deliver what it returns."""
        client = active_client()
        self._keep_shared(client)
        kept = {key: self._kept[_name(client), key] for key in self._shared}
        needed = self._ancestry([key for _, keys in calls.values() for key in keys], kept)
        graph = {key: self._tasks[key] for key in needed if key not in kept}
        if client is None:  # A cluster holds them already.
            graph |= {key: kept[key] for key in needed if key in kept}
        name = f"tffeed-{uuid.uuid4().hex}"
        outputs = {(name, number): number for number in calls}
        for key, number in outputs.items():
            function, keys = calls[number]
            if client is None:
                function = partial(_deliver_result, deliver, number, function)
            graph[key] = Task(key, function, *map(TaskRef, keys))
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

    def _keep_shared(self, client: Any) -> None:
        held = {key: self._kept.get((_name(client), key)) for key in self._shared}
        for key, result in held.items():
            if getattr(result, "status", None) in ("error", "cancelled"):
                client.cancel(result, force=True)  # Or the scheduler would repeat its error.
                held[key] = None
        keys = [key for key, result in held.items() if result is None]
        if not keys:
            return
        graph = {key: self._tasks[key] for key in self._ancestry(keys, ())}
        if client is not None:
            results = client.get(graph, keys, sync=False)
        else:
            wanted, size = set(keys), 0

            def weigh(key: Key, result: Any, *_: Any) -> None:
                nonlocal size
                size += sizeof(result) if key in wanted else 0
                if size > _MOST_KEPT_BYTES:
                    raise ValueError(
                        "The partitions of this dask collection all depend on more than "
                        f"{_MOST_KEPT_BYTES >> 30} GiB of shared work (set_index, a merge, or a "
                        "split into many), which would be redone for each. Call .persist() on it, "
                        "or write it out (to_parquet, to_zarr) and feed what you read back."
                    )

            computed = _compute_here(graph, keys, callbacks=[(None, None, None, weigh, None)])
            results = [DataNode(key, result) for key, result in zip(keys, computed, strict=True)]
        self._kept |= {
            (_name(client), key): value for key, value in zip(keys, results, strict=True)
        }

    def _ancestry(self, keys: Sequence[Key], known: Any) -> list[Key]:
        """The keys and all that they need, dependencies first, not looking behind `known`."""
        ordered, seen, stack = [], set(), [(key, False) for key in keys]
        while stack:
            key, expanded = stack.pop()
            if expanded:
                ordered.append(key)
            elif key not in seen and key in self._tasks:
                seen.add(key)
                stack.append((key, True))
                if key not in known:
                    stack.extend((needed, False) for needed in self._tasks[key].dependencies)
        return ordered


def _name(client: Any) -> Any:
    return None if client is None else client.id


def _deliver_result(
    deliver: Callable[[int, Any], None], number: int, function: Callable[..., Any], *inputs: Any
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
