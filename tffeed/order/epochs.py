"""Which epoch a feeder's next training pass begins with."""

import threading
from typing import NamedTuple


class Loop(NamedTuple):
    """A training loop that starts after `done` epochs of its own, of `steps` steps each."""

    done: int
    steps: int | None
    steps_at_once: int = 1  # From endless data, each of its epochs takes a multiple of this.

    @property
    def endless_steps(self) -> int:
        return -(-(self.steps or 0) // self.steps_at_once) * self.steps_at_once

    def start(self, epochs: int | None, steps: int | None, repeated: bool) -> tuple[int, int]:
        """The epoch and step that it has reached in passes of `epochs` epochs of `steps`."""
        if not (self.done and self.steps):
            return self.done * (epochs or 1), 0
        if steps and not epochs:
            return divmod(self.done * self.endless_steps, steps)
        overruns = repeated and self.endless_steps != self.steps
        if steps and epochs and self.steps in (steps, epochs * steps) and not overruns:
            return self.done * self.steps // steps, 0
        # Whether a finite pass of another length was repeated or cut short cannot be seen here.
        raise ValueError(
            f"Keras resumes with epochs of {self.endless_steps} steps, which are not this "
            "dataset's own, so its place in the data is unknown. Use dataset(..., epochs=None) "
            "with steps_per_epoch instead of repeat() or take(), and give a stream n_samples."
        )


class EpochCounter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # What has been appended to the feeder's training datasets.
        self.repeated = False
        self.shard: int | None = None
        self.set(0)

    def set(self, epoch: int) -> None:
        self.next = epoch
        self._leader: Loop | None = None
        self._pace: tuple[int, int] | None = None

    def claim(self, epochs: int | None, steps: int | None, one_shot: bool) -> tuple[int, int]:
        """The epoch and step at which a pass of `epochs` begins, if an epoch has `steps`."""
        with self._lock:
            epoch, step = self.next, 0
            loop, self._leader = self._leader, None
            if loop and one_shot:
                epoch = loop.done
            elif loop:
                epoch, step = loop.start(epochs, steps, self.repeated)
                if loop.steps and steps and not epochs:
                    self._pace = loop.endless_steps, steps
            self.next = epoch + (epochs or 1)
            return epoch, step

    def follow(self, loop: Loop) -> None:
        """Only its first pass is moved. Later ones follow on, and may be opened by a prefetch."""
        with self._lock:
            self._leader, self._pace = loop, None

    def finish(self, count: int) -> None:
        """One of that loop's epochs is over. An endless pass may have run through several."""
        with self._lock:
            self._leader = None
            if self._pace:
                its_steps, steps = self._pace
                self.next = -(-(count + 1) * its_steps // steps)
