"""Keeps a run on the disk: its folder, its logs and its snapshots, in step with each other."""

import contextlib
import functools
import shutil
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from garage_lite.algos.trainable import as_trainable, settings_in_effect
from garage_lite.core import State, StateError, StorageError, logger
from garage_lite.experiment import snapshots
from garage_lite.experiment.context import ExperimentContext
from garage_lite.experiment.description import Description, describe
from garage_lite.experiment.files.policy_file import BEST_POLICY_FILE, POLICY_FILE, write_policy
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.logs.run_log import RunLog
from garage_lite.experiment.progress import meter_for
from garage_lite.experiment.run import Run

_SECONDS_BETWEEN_CONFIGS = 1.0  # A callback may assign a setting in every short epoch.
_MIN_SECONDS_BETWEEN = 30.0
_SECONDS_BETWEEN_PER_SECOND_SPENT = 100.0  # So they cost 1% of the run, however large they are.


class CheckpointWriter:
    """With no folder in the context, it only logs to the console."""

    def __init__(self, context: ExperimentContext, *, n_threads: int | None, console: bool) -> None:
        self.context = context
        self.description = Description(context, n_threads)
        self._n_threads = n_threads
        self._console = console
        self._log_position: State | None = None
        self._source: RunFolder | None = None
        self._known_snapshots: list[int] | None = None  # None until the folder is this run's.
        self._would_overwrite = self._is_open = self._is_requested = False
        self._next_time = self._next_config_time = 0.0
        self._written_config: dict[str, Any] | None = None
        self._written_settings: dict[str, Any] | None = None

    @functools.cached_property
    def folder(self) -> RunFolder | None:
        path = self.context.snapshot_dir
        return None if path is None else RunFolder(Path(path))

    @functools.cached_property
    def log(self) -> RunLog:
        return RunLog(None if self.folder is None else self.folder.path, console=self._console)

    def continue_from(
        self, source: RunFolder, epochs: list[int], log_position: State | None, *, is_newest: bool
    ) -> None:
        """Take over a run that was read from a folder, this one or another.

        Args:
            epochs: Those of the source's snapshots, as listed before one was read.
        """
        self._log_position, self._source = log_position, source
        is_same = self.folder is not None and self.folder.path.resolve() == source.path.resolve()
        self._known_snapshots = epochs if is_same else None
        self._would_overwrite = is_same and not is_newest

    @contextlib.contextmanager
    def opened(self, run: Run) -> Iterator[None]:
        """Hold the folder and the logs while the run trains."""
        with self._claimed(run):
            meter, self._written_config = meter_for(run), None
            # First the snapshot, so that a folder with any file of a run can be resumed.
            self.save_if_possible(run)
            self._write_config(run)
            self.log.open(
                total_steps=meter.steps_at_end(),
                steps_done=meter.steps_done(),
                unit=meter.unit,
                position=self._log_position,
            )
            self._is_open = True
            try:
                yield
            finally:
                self._is_open = False
                with contextlib.closing(self.log):
                    self._log_position = self.log.position()

    def request_save(self) -> None:
        self._is_requested = True

    def is_due(self, epoch: int) -> bool:
        if self._is_requested:
            return True
        gap = 1 if self.context.snapshot_mode == "all" else self.context.snapshot_gap
        return epoch % gap == 0 if gap else time.monotonic() >= self._next_time

    def save(self, run: Run) -> None:
        """Write a snapshot and the policy."""
        started, mode = time.monotonic(), self.context.snapshot_mode
        try:
            run.check_weights()
            if self.folder is None:
                return
            with self._claimed(run):
                try:
                    if mode != "none":
                        file = self.folder.snapshot_file(run.epoch)
                        snapshots.write(file, run, self._details(run))
                finally:
                    self._save_policy(run, POLICY_FILE)
                self._write_config(run)
                if mode == "last":
                    self.folder.keep_newest_snapshots(2)  # The second, in case of damage.
        finally:
            spent = time.monotonic() - started
            wait = max(_MIN_SECONDS_BETWEEN, _SECONDS_BETWEEN_PER_SECOND_SPENT * spent)
            self._next_time = started + spent + wait
            self._is_requested = False

    def save_if_possible(self, run: Run) -> None:
        """A run that cannot be saved now is worth more running than stopped."""
        try:
            self.save(run)
        except (StateError, StorageError) as error:
            message = f"No snapshot at epoch {run.epoch}; training goes on. {error}"
            warnings.warn(message, stacklevel=2)
            if self._is_open:
                logger.log(message)

    def save_best_policy(self, run: Run) -> None:
        run.check_weights()
        try:
            self._save_policy(run, BEST_POLICY_FILE)
        except StorageError as error:
            warnings.warn(str(error), stacklevel=2)

    def update_config(self, run: Run) -> None:
        """Rewrite config.json between snapshots, if a setting of the algorithm has changed."""
        if self.folder is None or time.monotonic() < self._next_config_time:
            return
        if describe(settings_in_effect(run.algo)) != self._written_settings:
            self._next_config_time = time.monotonic() + _SECONDS_BETWEEN_CONFIGS
            try:
                self._write_config(run)
            except StorageError as error:
                warnings.warn(str(error), stacklevel=2)

    def _write_config(self, run: Run) -> None:
        if self.folder is None:
            return
        if (config := self.description.config(run)) != self._written_config:
            self.folder.write_config(config)
        self._written_config = config
        self._written_settings = describe(settings_in_effect(run.algo))

    def _details(self, run: Run) -> State:
        context = self.context
        return {
            "context": {
                "snapshot_mode": context.snapshot_mode,
                "snapshot_gap": context.snapshot_gap,
                "config": self.description.config(run),
            },
            "flat_settings": self.description.flat_settings(run),
            "n_threads": self._n_threads,
            "log_position": self.log.position() if self._is_open else self._log_position,
        }

    def _save_policy(self, run: Run, name: str) -> None:
        if self.folder is None:
            return None
        algo, file = as_trainable(run.algo), self.folder.path / name
        statistics = run.env_statistics()
        write = functools.partial(
            write_policy, file, algo.policy_to_save(), env_statistics=statistics
        )
        if (adaptation := algo.adaptation_to_save()) is not None:
            try:
                return write(adaptation)
            except StateError as error:
                warnings.warn(f"{name} will not say how to adapt. {error}", stacklevel=2)
        try:
            write()
        except StateError as error:
            warnings.warn(f"{name} is not written. {error}", stacklevel=2)

    @contextlib.contextmanager
    def _claimed(self, run: Run) -> Iterator[None]:
        folder = self.folder
        if folder is None or folder.is_locked:
            yield
            return
        if self._would_overwrite:
            raise StorageError(
                f"Going on from an earlier epoch would overwrite the later ones in {folder.path}. "
                "Give the runner a new folder: LocalRunner(new_folder).restore(...)."
            )
        with folder.locked():
            if self._known_snapshots is None:
                folder.refuse_if_used()
                self._copy_history(run, folder)
            elif folder.snapshot_epochs() != self._known_snapshots:
                raise StorageError(
                    f"Another process has continued the run in {folder.path}: restore it again."
                )
            folder.remove_leftovers()
            folder.set_aside_snapshots_after(run.epoch)
            try:
                yield
            finally:
                self._known_snapshots = folder.snapshot_epochs()

    def _copy_history(self, run: Run, folder: RunFolder) -> None:
        if self._source is None:
            return
        further = as_trainable(run.algo).further_run_files()
        for name in ("progress.csv", BEST_POLICY_FILE, *further):
            source, copy = self._source.path / name, folder.path / name
            if source.is_dir():
                shutil.copytree(source, copy, dirs_exist_ok=True)
            elif source.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
