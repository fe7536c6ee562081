"""Which epoch a feeder's next training pass begins with."""

import threading


class EpochCounter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.set(0)

    def set(self, epoch: int) -> None:
        self.next = epoch
        self._leader: tuple[int, int | None] | None = None
        self._pace: tuple[int, int] | None = None

    def claim(self, epochs: int | None, steps: int | None) -> tuple[int, int]:
        """The epoch and step at which a pass of `epochs` begins, if an epoch has `steps`."""
        with self._lock:
            epoch, step = self.next, 0
            if self._leader:
                (count, its_steps), self._leader = self._leader, None
                epoch, self._pace = count * (epochs or 1), None
                if epochs is None and steps and its_steps:
                    epoch, step = divmod(count * its_steps, steps)
                    self._pace = its_steps, steps
            self.next = epoch + (epochs or 1)
            return epoch, step

    def follow(self, count: int, steps: int | None) -> None:
        """A training loop has done `count` epochs of its own, of `steps` steps each."""
        with self._lock:
            self._leader = count, steps

    def finish(self, count: int) -> None:
        """That loop's epoch is over. An endless pass may have run through several of ours."""
        with self._lock:
            self._leader = None
            if self._pace:
                its_steps, steps = self._pace
                self.next = -(-(count + 1) * its_steps // steps)
