"""The Keras callback that backs up a fit, and goes on at the batch after the last backup."""

import os
from typing import Any

import tensorflow as tf

from tffeed.core.arguments import choice, whole
from tffeed.order.epochs import EpochCounter, Loop
from tffeed.out.tf.guards.steps import request_of
from tffeed.out.tf.keras import state
from tffeed.out.tf.keras.backups import Backup, BackupFolder
from tffeed.out.tf.keras.epochs import FollowEpochs
from tffeed.out.tf.keras.fingerprint import fingerprint, require_repeatable
from tffeed.out.tf.keras.fit import Fit
from tffeed.out.tf.keras.versions import distribution_over_processes
from tffeed.run.recipe import Recipe
from tffeed.run.training import Requests
from tffeed.stores.pickling import Portable

_NOT_ITS_DATA = (
    "This fit does not train on the feeder that made the callback, so it could not be resumed. "
    'Give fit the dataset("train") of that very feeder, without start_step.'
)


def make_callback(
    requests: Requests, backup_dir: str | os.PathLike[str] | None, save_freq: int | str
) -> Any:
    if isinstance(save_freq, str):
        choice("save_freq, if not a number of batches,", save_freq, ["epoch"])
    every = None if save_freq == "epoch" else whole("save_freq", save_freq, 1)
    if backup_dir is None:
        if every:
            raise ValueError("save_freq says how often to back up. Pass a backup_dir too.")
        return FollowEpochs(requests.counter)
    require_repeatable(requests.recipe, within_epochs=bool(every))
    return BackUp(Portable(requests.recipe), requests.counter, BackupFolder(backup_dir), every)


class BackUp(FollowEpochs):
    def __init__(
        self,
        recipe: Portable[Recipe],
        counter: EpochCounter,
        folder: BackupFolder,
        every: int | None,
    ) -> None:
        super().__init__(counter)
        self._settings = (recipe, counter, folder, every)
        self._requests, self._folder, self._every = Requests(recipe.value, counter), folder, every

    def on_train_begin(self, logs: Any = None) -> None:
        fit = Fit(self.model)
        if any(isinstance(own, tf.keras.callbacks.BackupAndRestore) for own in fit.callbacks):
            raise ValueError("callback(backup_dir) takes the place of BackupAndRestore. Drop that.")
        self._run = _Run(fit, self._requests, self._folder, self._every, self.loop(0))
        self._run.set_model(self.model)
        fit.callbacks[:] = [own for own in fit.callbacks if not isinstance(own, _Run)]
        fit.callbacks.append(self._run)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """The run knows the step too, and so leads the feeder."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._run.has_trained(batch)

    def on_train_end(self, logs: Any = None) -> None:
        del self._run


class _Run(tf.keras.callbacks.Callback):  # type: ignore[misc]
    """One fit. It comes last among the callbacks, since those may change what it saves."""

    def __init__(
        self, fit: Fit, requests: Requests, folder: BackupFolder, every: int | None, loop: Loop
    ) -> None:
        super().__init__()
        self._fit, self._requests, self._folder, self._every = fit, requests, folder, every
        self._loop = loop._replace(stops="anywhere" if every else "between epochs")
        self._backup: Backup | None = None
        self._epoch: int | None = None
        self._step = self._unsaved = 0

    def on_train_begin(self, logs: Any = None) -> None:
        model, fit, loop = self.model, self._fit, self._loop
        self._writes, among_workers = _role(model)
        own = fingerprint(self._requests.recipe, among_workers)
        own["steps_per_epoch or steps_per_execution"] = f"{loop.steps}, {loop.steps_at_once}"
        if request := request_of(fit.data):
            if request.counter is not self._requests.counter:
                raise ValueError(_NOT_ITS_DATA)
            own["last_batch"] = request.policy
        state.keep_randomness_in_variables(model)
        self._backup = backup = self._folder.read(own)
        if among_workers:
            _check_workers_agree(model.distribute_strategy, backup)
        if backup:
            if not state.fits(model, backup.state):
                fit.make_variables()
            if not state.fits(model, backup.state):
                raise ValueError(
                    f"The backup in {self._folder.path} belongs to another model, optimizer or "
                    "set of metrics. To start afresh, use another backup_dir or delete this one."
                )
            state.restore_model(model, backup.state)
            state.restore_callbacks(fit.callbacks, backup.state)
            fit.begin_at(backup.epoch, backup.step)
        if self._writes:
            self._folder.claim(own)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        backup, self._backup = self._backup, None
        self._step = backup.step if backup else 0
        if backup and backup.step:  # Keras has reset the metrics, and a schedule has had its turn.
            state.restore_model(self.model, backup.state)
        if self._epoch is None:
            self._fit.has_begun()
            self._requests.counter.follow(self._loop._replace(done=epoch, step=self._step))
        self._epoch = epoch

    def has_trained(self, batch: int) -> None:
        if self._requests.counter.awaits_pass:
            raise ValueError(_NOT_ITS_DATA)
        at_once = self._loop.steps_at_once
        step = (batch // at_once + 1) * at_once
        self._step, self._unsaved = step, self._unsaved + step - self._step
        # Keras cannot resume an epoch with no step left, so that backup waits for the epoch's end.
        if self._every and self._unsaved >= self._every and step < (self._loop.steps or 0):
            self._save(self._epoch or 0, step)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._unsaved >= (self._every or 0):
            self._save(epoch + 1, 0)

    def on_train_end(self, logs: Any = None) -> None:
        self._fit.has_begun()
        if self._writes:
            self._folder.delete()

    def _save(self, epoch: int, step: int) -> None:
        if self.model.stop_training:  # A run that went on from here would not stop.
            return
        saved = state.of_model(self.model) | state.of_callbacks(self._fit.callbacks)
        if self._writes:  # All workers read, since some variables are summed over them.
            self._folder.write(Backup(epoch, step, saved))
        self._unsaved = 0


def _role(model: Any) -> tuple[bool, bool]:
    """Whether this process writes the backups, and whether it is one of several."""
    if distribution_over_processes():
        raise ValueError(
            "backup_dir cannot save a model that keras.distribution spreads over processes. Use "
            "callback() without it, and checkpoint at the ends of epochs."
        )
    strategy = getattr(model, "distribute_strategy", None)
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return True, False
    return strategy.extended.should_checkpoint, True


def _check_workers_agree(strategy: Any, backup: Backup | None) -> None:
    place = strategy.run(lambda: tf.constant([backup[:2] if backup else (0, 0)], tf.int64))
    if len(set(map(tuple, strategy.gather(place, 0).numpy()))) > 1:
        raise ValueError("The workers see different backups. Give all one shared backup_dir.")
