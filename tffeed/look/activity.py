"""Which stages are at work, seen from the threads' stacks. A pass has no timers to pay for."""

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any

_INTERVAL_SECONDS = 0.004

# By module, or by module and function. A thread's innermost match counts, and None is idle.
_STAGES: Mapping[str, str | None] = {
    "tffeed.run.tables:_hold": "source",
    "tffeed.run.tables:_gather": "source",
    "tffeed.stores.stream.reader:_run": "source",
    "tffeed.stores.stream.reader:_wait_for_room": None,
    "tffeed.order.segments:_draw": "order",
    "tffeed.order.samplers": "order",
    "tffeed.reading.sites:run": "read",
    "tffeed.reading.processes:run": "read",
    "tffeed.encode.encoder": "encode",
    "tffeed.encode.codecs.prepared": "prepare",
    "tffeed.run.request:_finish": "encode",
    "tffeed.out.tf.sender:_send": "encode",
    "tffeed.run.augmenting": "augment",
}


@contextmanager
def watching() -> Iterator[dict[str, float]]:
    """Gives, by stage, the seconds in which at least one thread was in it."""
    seconds: dict[str, float] = defaultdict(float)
    done = threading.Event()

    def watch() -> None:
        last = time.perf_counter()
        while not done.wait(_INTERVAL_SECONDS):
            stages, now = set(map(_stage_of, sys._current_frames().values())), time.perf_counter()
            for stage in filter(None, stages):
                seconds[stage] += now - last  # Code that holds the GIL makes the look come late.
            last = now

    thread = threading.Thread(target=watch, name="tffeed-profile", daemon=True)
    thread.start()
    try:
        yield seconds
    finally:
        done.set()
        thread.join()


def _stage_of(frame: FrameType | None) -> Any:
    while frame:
        module = str(frame.f_globals.get("__name__"))
        for key in (f"{module}:{frame.f_code.co_name}", module, module.rpartition(".")[0]):
            if key in _STAGES:
                return _STAGES[key]
        frame = frame.f_back
    return None
