"""garage's `Trainer`, which drives the core's `LocalRunner`."""

import contextlib
import copy
import dataclasses
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from garage_lite.compat import _snapshot_modes
from garage_lite.compat._algorithm import TranslatedAlgorithm
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._functions import rollout
from garage_lite.compat._refusals import refuse
from garage_lite.compat._run import ExperimentStats, GarageAlgorithm, TrainArgs
from garage_lite.compat._run_sampler import acting_policy, core_sampler_for, find_or_make_sampler
from garage_lite.compat._types import AgentUpdates, HasTrain
from garage_lite.compat.experiment import _script_log
from garage_lite.compat.experiment.experiment import ExperimentContext, dump_json
from garage_lite.compat.experiment.snapshotter import (
    SnapshotConfig,
    check_snapshot_mode,
    restore_into,
)
from garage_lite.compat.np._functions import Entries
from garage_lite.compat.sampler import Sampler, VecWorker, Worker
from garage_lite.compat.sampler.env_update import EnvUpdates
from garage_lite.core import ConfigError, seeding
from garage_lite.envs import copy_env
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.files.run_folder import EARLIER_ATTEMPT, RunFolder, fresh_folder

__all__ = ["ExperimentStats", "NotSetupError", "TFTrainer", "TrainArgs", "Trainer"]


class NotSetupError(ConfigError):
    """A `Trainer` was used before `setup` or `restore`."""


class Trainer:
    """Runs an algorithm's `train(trainer)`, and logs and saves the run as the core does.

    Args:
        snapshot_config: What `wrap_experiment` passes, or a `SnapshotConfig`. With None, nothing
            is written.

    Attributes:
        step_itr: A counter for the algorithm, which is kept when the run is resumed.
        step_episode: The algorithm's latest episodes, which `store_episodes` saves.
    """

    def __init__(self, snapshot_config: ExperimentContext | SnapshotConfig | None) -> None:
        self._config = snapshot_config or SnapshotConfig("", "last", 1)
        check_snapshot_mode(self._config.snapshot_mode, self._config.snapshot_gap)
        self.step_itr = 0
        self.step_episode: Any = None
        self.enable_logging = True
        self._is_ending_epoch = False
        self._set_up: GarageAlgorithm | None = None
        self._runner: LocalRunner | None = None

    def setup(
        self,
        algo: HasTrain,
        env: EnvUpdates,
        sampler_cls: type[Sampler] | None = None,
        sampler_args: Mapping[str, object] | None = None,
        n_workers: int | None = None,
        worker_class: type[Worker] | None = None,
        worker_args: Mapping[str, object] | None = None,
    ) -> None:
        """Choose the algorithm to train, and its env.

        The other arguments describe a sampler for `setup` to make, as it did in 2019 and 2020.
        """
        given = {"n_workers": n_workers, "worker_class": worker_class, "worker_args": worker_args}
        options = {name: value for name, value in given.items() if value is not None}
        if sampler_args:
            if sampler_args.keys() != {"n_envs"} or options:
                advice = "Give it n_envs alone, or use n_workers, worker_class and worker_args."
                refuse(self, "sampler_args", sampler_args, advice)
            options = {"worker_class": VecWorker, "worker_args": sampler_args}
        sampler = find_or_make_sampler(algo, env, sampler_cls, options)
        self._set_up = GarageAlgorithm(algo, env, sampler)
        self._runner = None

    def train(
        self,
        n_epochs: float,
        batch_size: float | None = None,
        plot: bool = False,
        store_episodes: bool = False,
        pause_for_plot: bool = False,
    ) -> float | None:
        """Train from epoch 0. Returns what the algorithm's `train` does.

        Args:
            batch_size: The steps that `obtain_episodes` collects unless it is told otherwise.
            plot: Show an episode after each epoch.
            store_episodes: Keep `step_episode` in snapshots.
            pause_for_plot: Wait for the Enter key after each episode that is shown.
        """
        run = self._run
        size = None if batch_size is None else int(batch_size)
        run.train_args = TrainArgs(int(n_epochs), size, plot, store_episodes, pause_for_plot)
        self._runner = self._new_runner()
        self._runner.setup(run, sampler=core_sampler_for(run))
        self._set_earlier_run_aside()
        with self._training() as runner:
            runner.train(int(n_epochs), self._steps_in_epoch())
        return run.result

    def restore(
        self, from_dir: str | os.PathLike[str], from_epoch: int | str = "last"
    ) -> TrainArgs:
        """Load a snapshot, which may run pickled code. `resume` goes on in this trainer's folder.

        Args:
            from_epoch: "last", "first", or the number of an epoch, from 0.
        """
        runner = self._new_runner()
        self._set_up = restore_into(runner, from_dir, from_epoch)
        self._runner = runner
        if runner.folder != Path(from_dir).absolute():
            self._set_earlier_run_aside()
        self._run.train_args.start_epoch = runner.epoch
        return copy.copy(self._run.train_args)

    def resume(
        self,
        n_epochs: float | None = None,
        batch_size: float | None = None,
        plot: bool | None = None,
        store_episodes: bool | None = None,
        pause_for_plot: bool | None = None,
    ) -> float | None:
        """Continue the run. Arguments that are left out keep the values that `train` was given.

        Args:
            n_epochs: The total for the run, including the epochs that are done already.
        """
        run = self._run
        runner = self.runner
        total_epochs = None if n_epochs is None else int(n_epochs)
        size = None if batch_size is None else int(batch_size)
        given: dict[str, Any] = {
            "n_epochs": total_epochs,
            "batch_size": size,
            "plot": plot,
            "store_episodes": store_episodes,
            "pause_for_plot": pause_for_plot,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        earlier_args = run.train_args
        earlier_plan = (runner.epoch, runner.n_epochs, runner.batch_size)
        run.train_args = dataclasses.replace(earlier_args, **changes)
        try:
            with self._training():
                # None keeps the run's size, and the runner refuses a size below 1.
                steps = self._steps_in_epoch() if size is not None and size > 0 else size
                runner.resume(total_epochs, steps)
        except ConfigError:
            if (runner.epoch, runner.n_epochs, runner.batch_size) == earlier_plan:
                # The call was refused, so a later one must not inherit its arguments.
                run.train_args = earlier_args
                self._write_description()
            raise
        return run.result

    def step_epochs(self) -> Iterator[int]:
        """Yields each epoch's number. After each, its row is logged and the run is saved."""
        self.step_itr = self._run.stats.total_itr
        self.step_episode = None
        yield from self.runner.step_epochs()

    def obtain_episodes(
        self,
        itr: int,
        batch_size: float | None = None,
        agent_update: AgentUpdates = None,
        env_update: EnvUpdates = None,
    ) -> EpisodeBatch:
        """Collect episodes with the algorithm's sampler, by default with its present policy."""
        sampler = self._sampler
        if sampler is None:
            raise ConfigError("The algorithm has no sampler: keep one in its attribute `_sampler`.")
        size = batch_size or self.batch_size
        if not size:
            raise ConfigError("Pass a batch_size, either here or to trainer.train.")
        if agent_update is None:
            policy = acting_policy(self._algo)
            # A sampler that acts with a copy of the policy needs the new weights.
            if policy is not sampler.agents:
                agent_update = policy.get_param_values()
        return sampler.obtain_samples(itr, int(size), agent_update, env_update)

    def obtain_samples(
        self,
        itr: int,
        batch_size: float | None = None,
        agent_update: AgentUpdates = None,
        env_update: EnvUpdates = None,
    ) -> list[Entries]:
        """As `obtain_episodes`, with a dict for each episode."""
        return self.obtain_episodes(itr, batch_size, agent_update, env_update).to_list()

    def save(self, epoch: int) -> None:
        """Take a snapshot. If an epoch is under way, it is taken when that epoch ends.

        The trainer also calls this method after each epoch, for subclasses that override it. That
        call saves nothing itself, since the snapshot mode decides.
        """
        del epoch  # A snapshot has the number of the epoch that it follows.
        if not self._is_ending_epoch:
            self.runner.save()

    def log_diagnostics(self, pause_for_plot: bool = False) -> None:
        """Called after each epoch, before its row is logged. With `plot`, it shows an episode."""
        if not self._train_args.plot:
            return
        with seeding.preserved(), contextlib.closing(self.get_env_copy()) as env:
            policy = copy.deepcopy(self._algo.policy)
            limit = None if self._sampler is None else self._sampler.max_episode_length
            rollout(env, policy, max_episode_length=limit, animated=True)
            if pause_for_plot:
                input("Press Enter to go on training.")

    def get_env_copy(self) -> Any:
        """A copy of the env that `setup` was given."""
        return copy_env(self._env)

    @property
    def runner(self) -> LocalRunner:
        """The core's runner, which `train` or `restore` makes."""
        if self._runner is None:
            raise NotSetupError(
                "No run has started: call train, or restore one. A call of setup ends a restored "
                "run, and train then starts a new one from the algorithm as it is."
            )
        return self._runner

    @property
    def batch_size(self) -> int | None:
        return self._train_args.batch_size

    @property
    def total_env_steps(self) -> int:
        return 0 if self._runner is None else self._runner.total_env_steps

    @total_env_steps.setter
    def total_env_steps(self, steps: int) -> None:
        self.runner.sampler.total_env_steps = int(steps)

    # Scripts read these four, although garage calls them private.

    @property
    def _algo(self) -> Any:
        return self._run.algo

    @property
    def _env(self) -> Any:
        return self._run.env

    @property
    def _sampler(self) -> Sampler | None:
        return self._run.sampler

    @property
    def _train_args(self) -> TrainArgs:
        return self._run.train_args

    @property
    def _run(self) -> GarageAlgorithm:
        if self._set_up is None:
            raise NotSetupError("The trainer has no algorithm: call setup(algo, env) or restore.")
        return self._set_up

    def _new_runner(self) -> LocalRunner:
        return LocalRunner(self._config.snapshot_dir or None)

    def _steps_in_epoch(self) -> int:
        """An estimate for the progress bar and schedules, or 1 if there is no batch size."""
        steps = self.batch_size or 0
        if isinstance(self._algo, TranslatedAlgorithm):
            steps = self._algo.steps_in_epoch(steps)
        return steps or 1

    def _set_earlier_run_aside(self) -> None:
        """Move away any run that the folder holds already. garage would overwrite it."""
        if self.runner.folder is None:
            return
        folder = RunFolder(self.runner.folder)
        if not folder.holds_run():
            return
        with folder.locked():
            aside = fresh_folder(folder.path / EARLIER_ATTEMPT)
            folder.move_run_to(aside)
        warnings.warn(f"{folder.path} held a run, whose files are now in {aside}.", stacklevel=3)

    @contextlib.contextmanager
    def _training(self) -> Iterator[LocalRunner]:
        """Prepare the runner for `train` or `resume`, and close it afterwards."""
        run, runner = self._run, self.runner
        run.snapshot_mode = self._config.snapshot_mode
        run.snapshot_gap = self._config.snapshot_gap
        _snapshot_modes.apply_mode(runner.context, run.snapshot_mode)
        self._write_description()
        run.trainer = self
        with runner, _script_log.paused():
            yield runner

    def _write_description(self) -> None:
        run, folder = self._run, self.runner.folder
        if folder is not None:
            described = {"algo": run.settings(), "train_args": dataclasses.asdict(run.train_args)}
            dump_json(folder / "experiment.json", {**described, "seed": run.seed})

    @contextlib.contextmanager
    def _driving(self, run: GarageAlgorithm, runner: LocalRunner) -> Iterator[None]:
        """Attach this trainer to the runner for as long as the algorithm's `train` runs."""
        self._set_up = run
        self._runner = runner
        runner.callbacks.append(self._end_epoch)
        try:
            yield
        finally:
            runner.callbacks.remove(self._end_epoch)

    def _end_epoch(self, runner: LocalRunner) -> None:
        run = self._run
        run.stats = ExperimentStats(
            total_epoch=runner.epoch - 1,
            total_itr=self.step_itr,
            total_env_steps=runner.total_env_steps,
            last_episode=self.step_episode if run.train_args.store_episodes else None,
        )
        _snapshot_modes.save_if_due(runner, run.snapshot_mode, run.snapshot_gap)
        # Subclasses override these two, to do something after each epoch.
        self._is_ending_epoch = True
        try:
            self.save(run.stats.total_epoch)
        finally:
            self._is_ending_epoch = False
        if self.enable_logging:
            self.log_diagnostics(run.train_args.pause_for_plot)


class TFTrainer(Trainer):
    """A `Trainer` that scripts open with `with`, as they once did for TensorFlow's session."""

    def __init__(
        self, snapshot_config: ExperimentContext | SnapshotConfig | None, sess: object = None
    ) -> None:
        del sess  # Nothing runs in a session.
        super().__init__(snapshot_config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is no session to close."""

    def initialize_tf_vars(self) -> None:
        """Variables have their values as soon as they are made."""

    @property
    def sess(self) -> None:
        raise AttributeError(
            "A TFTrainer has no session, since TensorFlow 2 runs without one. Call the networks "
            "with arrays, and take gradients with tf.GradientTape."
        )
