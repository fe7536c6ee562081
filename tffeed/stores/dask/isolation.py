"""Keep tasks that work in place away from the values that outlive a computation."""

import operator
import uuid
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
from dask.utils import funcname, key_split

from tffeed.convert.kinds import is_a, is_sparse
from tffeed.stores.dask.internals import Alias, DataNode, Task, TaskRef

Key = Hashable

# These of dask's steps only pick a part of their input, so it is enough to copy that part.
_PICKERS = {"getitem", "_getitem", "getter", "getter_nofancy", "getter_inline", "boundary_slice"}
# A large array that many tasks use, such as a lookup table, is made read-only instead of copied.
_MANY_USERS = 8
_LARGE_BYTES = 16 << 20


class Tasks:
    """Tasks by key, from which any number of computations can be made that share nothing."""

    def __init__(self, tasks: Mapping[Key, Any]) -> None:
        self.nodes: dict[Key, Any] = {}
        for key, task in tasks.items():
            if isinstance(task, Task) and not _picks(task):
                task = self._named(task)
            if isinstance(task, DataNode | Task) or (
                isinstance(task, Alias) and task.target != key
            ):
                self.nodes[key] = task  # The others stand for what a cluster holds.
        self._users = Counter(key for task in self.nodes.values() for key in task.dependencies)

    def ancestry(self, keys: Collection[Key], known: Collection[Key] = ()) -> list[Key]:
        """The keys and all that they need, dependencies first, not looking behind `known`."""
        ordered, seen, stack = [], set(), [(key, False) for key in keys]
        while stack:
            key, expanded = stack.pop()
            if expanded:
                ordered.append(key)
            elif key not in seen and key in self.nodes:
                seen.add(key)
                stack.append((key, True))
                if key not in known:
                    stack.extend((needed, False) for needed in self.nodes[key].dependencies)
        return ordered

    def computation(
        self, keys: Collection[Key], kept: Mapping[Key, Any], rename: bool
    ) -> tuple[dict[Key, Any], dict[Key, Key]]:
        """A graph for these keys, and the names that differ in it.

        A cluster needs `rename`, or it would mix in the results of another computation.
        """
        token = uuid.uuid4().hex
        graph: dict[Key, Any] = {}
        names: dict[Key, Key] = {}
        made: set[Key] = set()  # The results that are this computation's own.
        for key in self.ancestry(keys, kept):
            if key in kept and not isinstance(kept[key], DataNode):
                names[key] = kept[key].key
                continue
            task = kept.get(key, self.nodes[key])
            inputs = {needed: names.get(needed, needed) for needed in task.dependencies}
            if isinstance(task, Task) and not _picks(task):
                made.add(key)
                for needed in task.dependencies - made:
                    name = f"copy-{token}", str(needed)
                    crowded = self._users[needed] >= _MANY_USERS
                    graph[name] = Task(name, _copy, TaskRef(inputs[needed]), crowded)
                    inputs[needed] = name
            elif task.dependencies and task.dependencies <= made:
                made.add(key)
            names[key] = (f"{key_split(key)}-{token}", len(graph)) if rename else key
            if isinstance(task, Alias):
                graph[names[key]] = Alias(names[key], inputs[task.target])
            elif names[key] == task.key and not inputs:
                graph[names[key]] = task
            else:
                graph[names[key]] = task.substitute(inputs, key=names[key])
        return graph, names

    def _named(self, part: Any) -> Any:
        """A task or an argument, with the data in it turned into nodes of their own."""
        if isinstance(part, Task):
            given = [*part.args, *part.kwargs.values()]
            named = list(map(self._named, given))
            if all(map(operator.is_, given, named)):
                return part
            keywords = dict(zip(part.kwargs, named[len(part.args) :], strict=True))
            return Task(part.key, part.func, *named[: len(part.args)], **keywords)
        value = part.value if isinstance(part, DataNode) else part
        if not _holds_data(value):
            return part
        key = "argument", id(value)
        self.nodes[key] = DataNode(key, value)
        return TaskRef(key)


def _picks(task: Any) -> bool:
    module = str(getattr(task.func, "__module__", ""))
    return module.startswith(("dask.", "_operator")) and funcname(task.func) in _PICKERS


def _holds_data(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return any(map(_holds_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, np.ndarray) or hasattr(type(value), "iloc")


def _copy(value: Any, crowded: bool) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_copy(each, crowded) for each in value)
    if type(value) is dict:
        return {key: _copy(each, crowded) for key, each in value.items()}
    if isinstance(value, np.ndarray) and value.flags.writeable:
        if not (crowded and value.nbytes > _LARGE_BYTES):
            return value.copy("K")
        value = value.view()
        value.flags.writeable = False
    elif is_a(value, "pandas", "DataFrame", "Series"):
        import pandas as pd

        return value.copy(deep=pd.__version__.startswith("2."))  # Later ones copy on writing.
    return value.copy() if is_sparse(value) else value
