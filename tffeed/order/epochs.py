"""Which epoch a feeder's next training pass begins with."""

import threading
from typing import Any, Literal, NamedTuple


class Loop(NamedTuple):
    """A training loop that starts after `done` epochs of its own, of `steps` steps each."""

    done: int
    steps: int | None
    steps_at_once: int = 1  # From endless data, each of its epochs takes a multiple of this.
    step: int = 0  # The steps of its next epoch that are done too.
    stops: Literal["between epochs", "anywhere"] | None = None  # Where it may have to resume.

    @property
    def endless_steps(self) -> int:
        return -(-(self.steps or 0) // self.steps_at_once) * self.steps_at_once

    def start(self, epochs: int | None, steps: int | None, repeated: bool) -> tuple[int, int]:
        """The epoch and step that it has reached in passes of `epochs` epochs of `steps`.

        With a finite pass, the step counts from where that pass began, and may span epochs.
        """
        if not (self.done or self.stops) or not (self.steps or self.stops == "anywhere"):
            return self.done * (epochs or 1), 0
        if self.steps and steps and not epochs:
            return divmod(self.done * self.endless_steps + self.step, steps)
        if self.steps and steps and epochs and self.steps in (steps, epochs * steps):
            goes_on = repeated or self.steps < epochs * steps
            if not goes_on or self.endless_steps == self.steps:
                return self.done * self.steps // steps, self.step
        # Whether a finite pass of another length was repeated or cut short cannot be seen here.
        raise ValueError(
            f"Keras's epochs of {self.endless_steps or 'unknown'} steps are not this dataset's "
            "own, so a resumed run's place in the data is unknown. Use dataset(..., epochs=None) "
            "with steps_per_epoch instead of repeat() or take(), and give a stream n_samples."
        )


class EpochCounter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # What has been appended to the feeder's training datasets.
        self.repeated = False
        self.shard: int | None = None
        self.set(0)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has no datasets yet, and follows no loop."""
        return EpochCounter, (), {"next": self.next}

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

    @property
    def awaits_pass(self) -> bool:
        """Whether no pass has begun since `follow`."""
        return self._leader is not None

    def finish(self, count: int) -> None:
        """One of that loop's epochs is over. An endless pass may have run through several."""
        with self._lock:
            self._leader = None
            if self._pace:
                its_steps, steps = self._pace
                self.next = -(-(count + 1) * its_steps // steps)
