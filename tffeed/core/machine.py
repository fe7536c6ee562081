"""What the process may use: cores and memory."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

POLL_SECONDS = 0.05  # The longest that a pass waits before it lets its consumer cancel.


def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(visible or 1, cpu_quota()))


@cache
def memory() -> int:
    return int(min(psutil.virtual_memory().total, memory_limit()))


# dask's cpu_count takes 50 ms to import, misses a parent group's quota, and has no twin for memory.
@cache
def cpu_quota(root: Path = Path("/")) -> float:
    found = [
        *_cgroup_numbers(root, "", "cpu.max"),
        *_cgroup_numbers(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min((quota / period for quota, period in found if quota > 0), default=math.inf)


def memory_limit(root: Path = Path("/")) -> float:
    found = [
        *_cgroup_numbers(root, "", "memory.max"),
        *_cgroup_numbers(root, "memory", "memory.limit_in_bytes"),
    ]
    return min((limit for [limit] in found), default=math.inf)


def _cgroup_numbers(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """From this process's control group and each one above it. Version 2 names no controller."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    folder = root / "sys/fs/cgroup" / controller / group
                    with suppress(OSError, ValueError):  # No limit is no file, or the word "max".
                        yield [
                            int(n) for file in files for n in (folder / file).read_text().split()
                        ]


def can_spare(nbytes: int) -> bool:
    """Whether memory plainly allows a copy of this size, made only for speed."""
    return nbytes <= min(memory() // 8, int(psutil.virtual_memory().available) // 4)


def check_fits(rows: int, row_bytes: int, fix: str) -> None:
    if rows * row_bytes > memory() // 2:
        raise ValueError(
            f"A batch of {rows:,} rows would take {rows * row_bytes / 2**30:,.1f} GiB. The limit "
            f"is half of this machine's memory, {memory() / 2**31:,.1f} GiB. {fix}"
        )
