"""Every use of dask's private parts: its tasks, and the expressions behind its frames.

The public way, `partitions[i].compute()`, optimises the whole graph anew for each partition and
redoes the work that they share. dask.dataframe is imported late, since arrays do not need it.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import dask
from dask._task_spec import DataNode, Task, TaskRef, convert_legacy_graph

__all__ = ["DataNode", "Task", "TaskRef"]


def tasks_of(collection: Any) -> dict[Any, Any]:
    tasks: dict[Any, Any] = convert_legacy_graph(dict(collection.__dask_graph__()))
    return tasks


def lowered(frame: Any) -> Any:
    """A frame's plan, short of `optimize()`.

    That would merge partitions, differently for x and y, and fuse shared work into each.
    """
    # Peer-to-peer shuffles can be read only once, and disk shuffles order rows by chance.
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        return frame.expr.simplify().lower_completely()


def has_shuffle(plan: Any) -> bool:
    from dask.dataframe.dask_expr._shuffle import ShuffleBase

    return any(isinstance(step, ShuffleBase) for step in _row_steps(plan))


def shuffles_by_chance(keys: Iterable[Any]) -> bool:
    """Whether these tasks hold a disk or peer-to-peer shuffle."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return any(name.startswith(("zpartd-", "shuffle-barrier-")) for name in names)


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


def stored_lengths(frame: Any) -> Sequence[int] | None:
    """The partitions' lengths from Parquet's metadata, which saves a whole pass."""
    from dask.dataframe.dask_expr._expr import Lengths, Literal, Partitions

    if any(isinstance(step, Partitions) for step in frame.expr.walk()):
        return None  # dask gives these the lengths of other partitions.
    lengths = Lengths(frame.expr).simplify()
    known = isinstance(lengths, Literal) and len(lengths.value) == frame.npartitions
    return lengths.value if known else None


def empty_frame(frame: Any) -> Any:
    return frame._meta


def has_known_categories(dtype: Any) -> bool:
    if getattr(dtype, "categories", None) is None:
        return False
    from dask.dataframe.utils import UNKNOWN_CATEGORIES

    return UNKNOWN_CATEGORIES not in dtype.categories
