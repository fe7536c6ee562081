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

    def claim(self, epochs: int | None, steps: int | None, one_shot: bool) -> tuple[int, int]:
        """The epoch and step at which a pass of `epochs` begins, if an epoch has `steps`."""
        with self._lock:
            epoch, step = self.next, 0
            if self._leader:
                (count, its_steps), self._leader = self._leader, None
                epoch = count * (epochs or 1)
                if its_steps and not one_shot:
                    epoch, step = divmod(count * its_steps, steps) if steps else (0, count)
                    if step and (epochs or not steps):
                        raise ValueError(
                            f"Keras resumes at step {count * its_steps}, inside an epoch. That "
                            "needs dataset(..., epochs=None), and on a stream also n_samples."
                        )
                    self._pace = (its_steps, steps) if steps and not epochs else None
            self.next = epoch + (epochs or 1)
            return epoch, step

    def follow(self, count: int, steps: int | None) -> None:
        """A training loop starts after `count` epochs of its own, of `steps` steps each.

        Only its first pass is moved. Later ones follow on, and may be opened early by a prefetch.
        """
        with self._lock:
            self._leader, self._pace = (count, steps), None

    def finish(self, count: int) -> None:
        """One of that loop's epochs is over. An endless pass may have run through several."""
        with self._lock:
            self._leader = None
            if self._pace:
                its_steps, steps = self._pace
                self.next = -(-(count + 1) * its_steps // steps)
