"""Every use of dask's private parts: its tasks, and the expressions behind its frames.

The public way, `partitions[i].compute()`, optimises the whole graph anew for each partition and
redoes the work that they share. dask.dataframe is imported late, since arrays do not need it.
"""

import copy
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import dask
import pyarrow as pa


@contextmanager
def _private() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        owner = type(error.obj).__module__ if isinstance(error, AttributeError) else error.name
        if not str(getattr(getattr(error, "obj", None), "__name__", owner)).startswith("dask"):
            raise
        raise ImportError(
            f"dask {dask.__version__} lacks a part that tffeed needs ({error}). Upgrade tffeed, or "
            'pip install "dask[array,dataframe]>=2025.5,<=2026.11".'
        ) from error


with _private():
    from dask._expr import _ExprSequence
    from dask._task_spec import Alias, DataNode, Task, TaskRef, convert_legacy_graph

__all__ = ["Alias", "DataNode", "Task", "TaskRef"]


def tasks_of(collections: Iterable[Any]) -> dict[Any, Any]:
    graphs = (convert_legacy_graph(dict(own.__dask_graph__())) for own in collections)
    return _with_lean_reads({key: task for graph in graphs for key, task in graph.items()})


def _with_lean_reads(tasks: dict[Any, Any]) -> dict[Any, Any]:
    """Parquet is read under two options of `read_parquet`, each of which spares a copy of it."""
    steps = {key: task for key, task in tasks.items() if isinstance(task, Task)}
    reads = [key for key in steps if type(steps[key].func).__name__ == "ParquetFunctionWrapper"]
    picks = sum(task.func is operator.getitem for task in steps.values())
    for key in reads:
        tasks[key] = copy.copy(steps[key])
        reader = tasks[key].func = copy.copy(steps[key].func)
        options = reader.common_kwargs = dict(reader.common_kwargs)
        reading = options.get("read", {})
        if type(reader.fs).__name__ == "LocalFileSystem" and not reading.get("open_file_options"):
            options["read"] = reading | {"open_file_options": {"open_file_func": pa.OSFile}}
        if len(reads) + picks == len(steps):  # Such columns are read-only, so no step may follow.
            options["arrow_to_pandas"] = {"split_blocks": True} | options.get("arrow_to_pandas", {})
    return tasks


@_private()
def lowered(frames: Mapping[Any, Any]) -> dict[Any, Any]:
    """The frames' plans, made together so that they load a common source once.

    `optimize()` would merge partitions, differently for x and y, and fuse shared work into each.
    """
    if not frames:
        return {}
    # Peer-to-peer shuffles can be read only once, and disk shuffles order rows by chance.
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        together = _ExprSequence(*(frame.expr for frame in frames.values()))
        return dict(zip(frames, together.simplify().lower_completely().operands, strict=True))


@_private()
def has_shuffle(plan: Any) -> bool:
    from dask.dataframe.dask_expr._shuffle import ShuffleBase

    return any(isinstance(step, ShuffleBase) for step in _row_steps(plan))


def shuffles_by_chance(keys: Iterable[Any]) -> bool:
    """Whether these tasks hold a disk or peer-to-peer shuffle."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return any(name.startswith(("zpartd-", "shuffle-barrier-")) for name in names)


@_private()
def can_drop_columns(frame: Any) -> bool:
    """dask moves a choice of columns towards the source, and past other steps it may lose rows."""
    from dask.dataframe.dask_expr import (
        _concat,
        _cumulative,
        _expr,
        _merge,
        _repartition,
        _shuffle,
        io,
    )

    safe = (
        *(io.IO, _expr.Blockwise, _expr.Partitions, _cumulative.CumulativeAggregations),
        *(_merge.Merge, _repartition.Repartition),
        *(_shuffle.ShuffleBase, _shuffle.BaseSetIndexSortValues),
    )
    return all(
        isinstance(step, safe)
        or (
            isinstance(step, _concat.Concat)
            and all(set(part.columns) == set(step.columns) for part in step.dependencies())
        )
        for step in _row_steps(frame.expr)
    )


def _row_steps(plan: Any) -> Iterable[Any]:
    """The steps that rows go through: not those behind a single value, such as a mean."""
    steps, waiting = {}, [plan]
    while waiting:
        step = waiting.pop()
        if step._name not in steps and getattr(step, "ndim", None):
            steps[step._name] = step
            waiting += step.dependencies()
    return steps.values()


@_private()
def stored_lengths(frame: Any) -> Sequence[int] | None:
    """The partitions' lengths from Parquet's metadata, which saves a whole pass."""
    from dask.dataframe.dask_expr._expr import Lengths, Literal, Partitions

    if any(isinstance(step, Partitions) for step in frame.expr.walk()):
        return None  # dask gives these the lengths of other partitions.
    lengths = Lengths(frame.expr).simplify()
    known = isinstance(lengths, Literal) and len(lengths.value) == frame.npartitions
    return lengths.value if known else None
