"""Writes a run's snapshots, policies, config and logs, and keeps them consistent."""

import contextlib
import functools
import operator
import time
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path

from garage_lite.algos.trainable import as_trainable, settings_in_effect
from garage_lite.core import ConfigError, State, StateError, StorageError, logger
from garage_lite.core.attributes import attributes_of
from garage_lite.experiment import best_policy, snapshots
from garage_lite.experiment.context import ExperimentContext
from garage_lite.experiment.description import Description, describe
from garage_lite.experiment.files.container import Contents
from garage_lite.experiment.files.policy_file import BEST_POLICY_FILE, POLICY_FILE, write_policy
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.folder_claim import FolderClaim, Origin
from garage_lite.experiment.interrupts import Interrupts
from garage_lite.experiment.logs.run_log import RunLog
from garage_lite.experiment.progress import meter_for
from garage_lite.experiment.run import Run
from garage_lite.experiment.trackers.choice import check_installed
from garage_lite.experiment.trackers.feed import Feed, feeding
from garage_lite.experiment.trackers.tracker import TrackedRun

_SECONDS_BETWEEN_CONFIGS = 1.0  # A callback may assign a setting in every short epoch.
_MIN_SECONDS_BETWEEN_SNAPSHOTS = 30.0
# After a snapshot that took 2 s, the next waits 200 s. So snapshots cost at most 1% of the run.
_WAIT_PER_SECOND_SPENT = 100.0


class CheckpointWriter:
    """Does all of a runner's writing. With no folder in the context, it only logs to the console.

    Attributes:
        phase: How many times the program has gone on with `resume` after a training had ended.
    """

    def __init__(self, context: ExperimentContext, *, n_threads: int | None, console: bool) -> None:
        self.context = context
        self.description = Description(context, n_threads)
        self.phase = 0
        self._has_trained = False
        self._has_callbacks = False
        self._n_threads = n_threads
        self._console = console
        self._origin: Origin | None = None
        self._log_position: State | None = None
        self._best_policy = b""
        self._run_id = uuid.uuid4().hex  # Trackers recognise a resumed run by this.
        self._feeds: list[Feed] = []
        self._is_open = self._is_save_requested = False
        self._next_snapshot_time = self._next_config_time = self._next_comparison_time = 0.0
        self._compared_values: list[object] = []
        self._first_config: dict[str, object] | None = None
        self._written_config: dict[str, object] | None = None
        self._written_settings: dict[str, object] | None = None

    @property
    def folder(self) -> RunFolder | None:
        return None if self._claim is None else self._claim.folder

    @functools.cached_property
    def _claim(self) -> FolderClaim | None:
        """Made at its first use, since `train` chooses the folder after the runner is set up."""
        if (path := self.context.snapshot_dir) is None:
            return None
        return FolderClaim(RunFolder(Path(path)), self._origin, starts_again=self.context.resume)

    @functools.cached_property
    def _log(self) -> RunLog:
        return RunLog(None if self.folder is None else self.folder.path, console=self._console)

    def check_context(self) -> None:
        """Refuse `resume` or `trackers` without a folder, and a tracker that is not installed."""
        if self.folder is None and (self.context.resume or self.context.trackers):
            raise ConfigError("resume and trackers need a folder: give the context one.")
        check_installed(self.context.trackers)

    def continue_from(self, origin: Origin, contents: Contents, run: Run) -> None:
        """Take over a run that was read from a folder, this one or another."""
        details = contents.fields["details"]
        self._origin = origin
        is_branch = self._claim is not None and self._claim.is_branch
        self._log_position = details["log_position"]
        self._has_callbacks = details.get("has_callbacks", False)
        self._best_policy = best_policy.at_snapshot(
            contents, origin.folder, run, is_branch=is_branch
        )
        if not is_branch:
            self._run_id = details.get("run_id", self._run_id)
            self._first_config = details.get("first_config")
            self.phase = details.get("phase", 0)

    @contextlib.contextmanager
    def opened(self, run: Run, *, has_callbacks: bool) -> Iterator[None]:
        """Hold the folder, the logs and the trackers while the run trains."""
        with self._claimed(run):
            meter = meter_for(run)
            is_restored = self._origin is not None and not self._has_trained
            lacks_callbacks = self._has_callbacks and not has_callbacks
            self._has_callbacks = has_callbacks
            if self._has_trained:
                self.phase += 1
            self._has_trained = True
            self._first_config = self._first_config or self.description.config(run)
            # First the snapshot, so that a folder with any file of a run can be resumed.
            self.save_if_possible(run)
            self._write_config(run)
            self._log.open(
                total_steps=meter.steps_at_end(),
                steps_done=meter.steps_done(),
                unit=meter.unit,
                position=self._log_position,
                epoch=run.epoch,
            )
            self._is_open = True
            try:
                if is_restored:
                    _announce_resume(run, lacks_callbacks=lacks_callbacks)
                with feeding(self.context.trackers, self._tracked_run(run)) as self._feeds:
                    yield
            finally:
                self._is_open = False
                self._log.close()
                self._log_position = self._log.position()

    def write_row(self, run: Run, step: int) -> None:
        self.mend_folder(run)
        self._log.write_row(step)
        for feed in self._feeds:
            feed.send_if_due()

    def mend_folder(self, run: Run) -> None:
        """Make the folder again with its logs, if it was renamed, deleted or replaced."""
        if self._claim is not None and self._claim.renew_if_lost(run, self._written_config):
            self.context.snapshot_dir = self._claim.folder.path
            self._log.move_to(self._claim.folder.path)
            self.request_save()

    def request_save(self) -> None:
        self._is_save_requested = True

    def save_if_due(self, run: Run, interrupts: Interrupts) -> None:
        """After an epoch, take a snapshot if one is due. After Ctrl-C or SIGTERM, also stop."""
        if interrupts.received:
            self.save(run)
            if self.folder is not None and self.context.snapshot_mode != "none":
                how = f"garage-lite resume {self.folder.path}"
                if self.context.resume:
                    how = "run the same command again."
                logger.log(f"Stopped at epoch {run.epoch}. Go on: {how}")
            interrupts.raise_if_received()
        if interrupts.wants_snapshot:
            interrupts.wants_snapshot = False
            logger.log(f"Saving at epoch {run.epoch}, as SIGUSR1 asks.")
            self.request_save()
        if self._is_due(run.epoch) and run.epoch < run.n_epochs:  # The last is saved in any case.
            self.save_if_possible(run)

    def _is_due(self, epoch: int) -> bool:
        if self._is_save_requested:
            return True
        gap = 1 if self.context.snapshot_mode == "all" else self.context.snapshot_gap
        return epoch % gap == 0 if gap else time.monotonic() >= self._next_snapshot_time

    def save(self, run: Run) -> None:
        """Write a snapshot and the policy."""
        started = time.monotonic()
        mode = self.context.snapshot_mode
        try:
            run.check_weights()
            if self.folder is None:
                return
            self.mend_folder(run)
            with self._claimed(run):
                try:
                    if mode != "none":
                        file = self.folder.snapshot_file(run.epoch)
                        snapshots.write(file, run, self._details(run), self._best_policy)
                finally:
                    self._save_policy(run, POLICY_FILE)
                # The folder's best policy may be from a later epoch, whose work was lost in a kill.
                if self._best_policy:
                    self.folder.write_file(BEST_POLICY_FILE, self._best_policy)
                self._write_config(run)
                if mode == "last":
                    self.folder.keep_newest_snapshots(2)  # The older is a spare, in case of damage.
        finally:
            spent = time.monotonic() - started
            wait = max(_MIN_SECONDS_BETWEEN_SNAPSHOTS, _WAIT_PER_SECOND_SPENT * spent)
            self._next_snapshot_time = started + spent + wait
            self._is_save_requested = False

    def save_if_possible(self, run: Run) -> None:
        """As `save`, but a failure is only a warning, since stopping would lose more work."""
        try:
            self.save(run)
        except (StateError, StorageError) as error:
            message = f"No snapshot at epoch {run.epoch}; training goes on. {error}"
            warnings.warn(message, stacklevel=2)
            if self._is_open:
                logger.log(message)

    def save_best_policy(self, run: Run) -> None:
        run.check_weights()
        self.mend_folder(run)
        if self.folder is None:
            return
        try:
            self._save_policy(run, BEST_POLICY_FILE)
            self._best_policy = best_policy.read(self.folder)
        except (OSError, StorageError) as error:
            warnings.warn(str(error), stacklevel=2)

    def update_config(self, run: Run) -> None:
        """Rewrite config.json between snapshots, if a setting of the algorithm has changed."""
        if self.folder is None or (now := time.monotonic()) < self._next_config_time:
            return
        # An assignment is cheap to see, as the attribute is then another object. Other changes take
        # a full comparison, which is too slow for every short epoch.
        values = self._values_of_settings(run)
        is_unassigned = all(map(operator.is_, values, self._compared_values))
        if is_unassigned and now < self._next_comparison_time:
            return
        self._next_comparison_time = now + _SECONDS_BETWEEN_CONFIGS
        self._compared_values = values
        if describe(settings_in_effect(run.algo)) != self._written_settings:
            self._next_config_time = time.monotonic() + _SECONDS_BETWEEN_CONFIGS
            try:
                self._write_config(run)
            except StorageError as error:
                warnings.warn(str(error), stacklevel=2)

    def _values_of_settings(self, run: Run) -> list[object]:
        attributes = attributes_of(run.algo)
        names = self._written_settings or ()
        return [attributes.get(name, attributes.get(f"_{name}")) for name in names]

    def _write_config(self, run: Run) -> None:
        if self.folder is None:
            return
        config = self.description.config(run)
        self.folder.write_config(config)
        self._written_config = config
        self._written_settings = describe(settings_in_effect(run.algo))

    def _details(self, run: Run) -> State:
        """What a snapshot holds beside the run itself, as plain JSON."""
        context = self.context
        return {
            "context": {
                "snapshot_mode": context.snapshot_mode,
                "snapshot_gap": context.snapshot_gap,
                "config": self.description.config(run),
                "trackers": context.trackers,
            },
            "first_config": self._first_config,
            "run_id": self._run_id,
            "phase": self.phase,
            "has_callbacks": self._has_callbacks,
            "flat_settings": self.description.flat_settings(run),
            "n_threads": self._n_threads,
            "log_position": self._log.position() if self._is_open else self._log_position,
        }

    def _save_policy(self, run: Run, name: str) -> None:
        if self.folder is None or run.algo.policy is None:
            return None
        algo = as_trainable(run.algo)
        file = self.folder.path / name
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

    def _tracked_run(self, run: Run) -> TrackedRun | None:
        if self._log.table is None:
            return None
        return TrackedRun(
            id=self._run_id,
            folder=lambda: Path(self.context.snapshot_dir or ""),
            config=lambda: self._written_config or {},
            table=self._log.table,
            n_lost_rows=run.epoch - len(self._log.table),
            step_column=meter_for(run).unit.column,
        )

    def _claimed(self, run: Run) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._claim is None else self._claim.held(run)


def _announce_resume(run: Run, *, lacks_callbacks: bool) -> None:
    if run.is_stopped or run.epoch >= run.n_epochs:
        logger.log(f"The run ended at epoch {run.epoch}, so there is nothing left to train.")
        return
    logger.log(f"Resuming at epoch {run.epoch} of {run.n_epochs}.")
    if lacks_callbacks:
        logger.log(
            "The run had callbacks, which snapshots do not store, and goes on without them. "
            "To keep them, resume it from a script that passes them again."
        )
