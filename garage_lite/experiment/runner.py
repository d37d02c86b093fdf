"""The runner: it collects steps for an algorithm, logs each epoch, and takes snapshots."""

import contextlib
import inspect
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias, cast

from garage_lite.algos.trainable import AlgorithmLike, as_trainable
from garage_lite.core import ConfigError, EpisodeBatch, StepBatch, StorageError, tabular
from garage_lite.core.errors import warn_caller
from garage_lite.core.hints import explains_keywords
from garage_lite.core.protocols import EnvSource
from garage_lite.core.settings import BatchSize, CoreCount, Count, check
from garage_lite.envs import TaskDistribution
from garage_lite.experiment import epoch_report, rehearsal, requeue, snapshots, starting_weights
from garage_lite.experiment.checkpoint_writer import CheckpointWriter
from garage_lite.experiment.context import ExperimentContext
from garage_lite.experiment.files.container import Contents
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.folder_claim import Origin, read_origin
from garage_lite.experiment.interrupts import Interrupts
from garage_lite.experiment.kernels import (
    KernelSwitches,
    consider_compiler,
    set_framework_threads,
    training_threads,
)
from garage_lite.experiment.progress import Meter, meter_for
from garage_lite.experiment.result_types import SomeAlgorithm, SomePolicy
from garage_lite.experiment.run import Run
from garage_lite.sampler import EvaluationSampler, Exploration, Sampler
from garage_lite.sampler.choice import NeedsOwnSampler, SamplerChoice
from garage_lite.sampler.infos import InfoChoice

#: A function that the runner calls after each epoch. What it returns is ignored.
Callback: TypeAlias = Callable[["LocalRunner"], object]
#: What a run can train on. `NeedsOwnSampler` stands for a game.
TrainingEnv: TypeAlias = EnvSource | Sequence[EnvSource] | TaskDistribution | NeedsOwnSampler


class LocalRunner:
    """Trains any object that has `policy` and `train(runner)`.

    Call `setup` and then `train`, or `restore` and then `resume`. An algorithm that inherits from
    `Trainable` can also change how it is sampled, evaluated and saved. A `with` block closes the
    runner at its end, also after an error.

    Args:
        ctxt: The `ExperimentContext` that `wrap_experiment` passes, or the run's folder. With None,
            nothing is written.
        callbacks: Called with the runner after each epoch, before its row is logged.
        n_threads: Threads for one tensor operation. TensorFlow fixes them when it first runs, so
            make the runner before the components. By default the framework's own number, except
            that torch trains a built-in MLP on one.
        console: Whether to show progress.
        deterministic_kernels: Use only GPU kernels that give the same bits every time, so that
            resume is exact on a GPU too. It is off by default, but a restored run keeps its choice.
        cuda_graphs: Replay updates as CUDA graphs, with torch on a GPU. It is off by default, but a
            restored run keeps its choice. Neither of these two switches has run on a GPU.
    """

    @explains_keywords
    def __init__(
        self,
        ctxt: ExperimentContext | str | os.PathLike[str] | None = None,
        *,
        callbacks: Sequence[Callback] = (),
        n_threads: int | None = None,
        console: bool = True,
        deterministic_kernels: bool | None = None,
        cuda_graphs: bool | None = None,
    ) -> None:
        self.context = ctxt if isinstance(ctxt, ExperimentContext) else ExperimentContext(ctxt)
        self.callbacks = list(callbacks)
        self.n_threads: int | None = check("n_threads", n_threads, CoreCount | None)
        self._console = console
        self._switches = KernelSwitches(
            deterministic_kernels=deterministic_kernels, cuda_graphs=cuda_graphs
        )
        self._writer = self._new_writer()
        self._interrupts = Interrupts()
        self._run_if_any: Run | None = None
        self._is_training = False
        # A requeued script repeats calls of `train` and `resume` that its run has finished. This
        # many of them are still to be skipped.
        self._phases_to_skip = 0
        # These two are None between epochs. The run's time is measured from the clock's origin.
        self._clock_origin: float | None = None
        self._meter: Meter | None = None
        set_framework_threads(self.n_threads)

    @explains_keywords
    def setup(
        self,
        algo: AlgorithmLike,
        env: TrainingEnv | None = None,
        *,
        sampler: SamplerChoice = None,
        n_envs: int | None = None,
        n_workers: int | None = None,
        eval_episodes: int = 0,
        eval_gap: int | None = None,
        eval_env: EnvSource | Sequence[EnvSource] | TaskDistribution | None = None,
        log_info: Sequence[str] = (),
        check_resume: bool = True,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        """Give the runner the algorithm to train, and the env to train it in.

        Args:
            env: An env, an id, a function that makes an env, or a Gymnasium vector env. For
                meta-learning, an env with tasks, a list of envs, or a `TaskDistribution`. An
                offline algorithm is only evaluated in it, and takes None too.
            sampler: "local", "multiprocessing" or "ray"; a sampler's class; or a sampler.
            n_envs: How many copies of the env are stepped together.
            n_workers: How many processes share those envs, with "multiprocessing" or "ray".
            eval_episodes: Deterministic episodes in each evaluation, or 0 for none.
            eval_gap: Epochs between evaluations, a tenth of the run by default.
            eval_env: The env to evaluate in, by default a copy of `env`.
            log_info: Keys of the env's infos, whose means go into the log.
            check_resume: Whether to rehearse saving and restoring the env as training starts.
            callbacks: These are added to the runner's callbacks.
        """
        trainable = as_trainable(algo)
        if log_info and not trainable.takes_env_steps():
            raise ConfigError("log_info would have no effect, as no env is stepped: leave it out.")
        run = Run(
            algo=algo,
            sampler=trainable.sampler_for_run(env, sampler, n_envs=n_envs, n_workers=n_workers),
            eval_env=eval_env,
            eval_episodes=eval_episodes,
            eval_gap=eval_gap,
            log_info=log_info,
            check_resume=check_resume,
        )
        run.check_parts()
        if eval_env is not None:
            trainable.check_evaluation_env(eval_env)
        # The run that `init_from` names may be gone. That is no error if `restore` follows, and
        # otherwise `train` tries again and raises.
        with contextlib.suppress(StorageError):
            starting_weights.load_once(algo)
        trainable.note_run_sampler(run.sampler)
        run.attach(self)
        self._use_run(run)
        self._writer.description.start(run)
        self.callbacks += callbacks

    @explains_keywords
    def train(self, n_epochs: int, batch_size: int) -> float:
        """Train for `n_epochs` of `batch_size` steps. Returns the last `AverageReturn`.

        If the context has `resume`, it continues the run that the folder holds, if any.
        """
        run = self._run
        if run.epoch:
            raise ConfigError(f"This run is at epoch {run.epoch}: go on with resume(n_epochs=...).")
        run.n_epochs = check("n_epochs", n_epochs, Count)
        run.batch_size = check("batch_size", batch_size, BatchSize)
        self._writer.check_context()
        self._switches.record_in(self.context.config)
        folder = self._writer.folder
        if self.context.resume and folder is not None and folder.snapshot_epochs():
            self._restore_requeued(folder)
            return self._run.average_return if self._phases_to_skip else self.resume()
        starting_weights.load_once(run.algo)
        # A setting that was assigned since `setup` counts as part of the set-up, not of training.
        run.mark_start()
        return self._train()

    @explains_keywords
    def resume(self, n_epochs: int | None = None, batch_size: int | None = None) -> float:
        """Go on to the planned end, or to a new total of epochs, over which schedules stretch.

        A run that `stop` ended is finished, and goes on only if it is given a total.

        Args:
            batch_size: The steps of each epoch from now on. The number of epochs stays, unless it
                is given too, so this changes the total of steps.
        """
        run = self._run
        if self._phases_to_skip > 1:
            self._phases_to_skip -= 1
            return run.average_return
        if self._phases_to_skip and self.folder:
            # The script has repeated its changes between the skipped calls, and this undoes them.
            self.restore(self.folder)
        if not run.n_epochs:
            raise ConfigError("There is nothing to resume: call restore(folder) or train first.")
        run.change_plan(
            check("n_epochs", n_epochs, Count | None),
            check("batch_size", batch_size, BatchSize | None),
        )
        if run.is_stopped and run.epoch < run.n_epochs:
            message = f"This run ended itself at epoch {run.epoch}. To go on, give it a new total."
            warn_caller(message)
        return self._train()

    def step_epochs(self) -> Iterator[int]:
        """Yields each epoch's number, from 0. After each, its row is logged and the run saved.

        A resumed run starts this loop at a later epoch, so keep what changes on the algorithm and
        not in local variables.
        """
        run = self._run
        if not self._is_training:
            raise ConfigError("Only an algorithm's train(runner) may loop over step_epochs().")
        run.apply_pending_generators()
        self._finish_epoch()  # The algorithm may have left an earlier loop in mid-epoch.
        started = time.perf_counter() - run.seconds
        while run.epoch < run.n_epochs and not run.is_stopped:
            self._clock_origin = started
            self._meter = meter_for(run)
            run.sampler.optimize = as_trainable(run.algo).compile_choice()
            yield run.epoch
            self._finish_epoch()

    def obtain_steps(
        self,
        batch_size: int | None = None,
        *,
        exploration: Exploration | None = None,
        infos: InfoChoice | None = None,
        on_device: bool = False,
    ) -> StepBatch:
        """Step each env equally often, for `batch_size` steps in all, by default one epoch's.

        Episodes carry on from one batch to the next. This is faster than `obtain_episodes`.

        Args:
            infos: What the batch's `env_infos` hold. By default the algorithm's `info_keys`.
            on_device: Let the batch hold torch tensors, if the envs are on the policy's device.
        """
        run = self._run
        size = run.batch_size if batch_size is None else batch_size
        if infos is None:
            infos = as_trainable(run.algo).info_keys
        # These are passed only if needed, as a user's older subclass of `Sampler` may lack them.
        options: dict[str, Any] = {}
        if infos:
            options["infos"] = infos
        if on_device and type(run.sampler).obtain_steps is Sampler.obtain_steps:
            options["on_device"] = True
        return run.sampler.obtain_steps(run.algo.policy, size, exploration=exploration, **options)

    def obtain_episodes(
        self,
        itr: int | None = None,
        batch_size: int | None = None,
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
        exploration: Exploration | None = None,
    ) -> EpisodeBatch:
        """Whole episodes: `n_episodes`, or at least `batch_size` steps, by default an epoch's.

        Args:
            itr: The current epoch, which code written for garage passes. It can be left out.
        """
        if itr not in (None, self.epoch):
            raise ConfigError(
                f"obtain_episodes takes the current epoch ({self.epoch}) first, not {itr}. "
                "For a size, pass batch_size= or n_episodes=."
            )
        if batch_size is None and n_episodes is None:
            batch_size = self.batch_size
        return self.sampler.obtain_episodes(
            self.policy,
            batch_size,
            n_episodes=n_episodes,
            deterministic=deterministic,
            exploration=exploration,
        )

    def stop(self) -> None:
        """End the run after this epoch, for example from a callback that sees a goal reached."""
        self._run.is_stopped = True

    def save(self) -> None:
        """Take a snapshot. Inside an epoch or a callback, it is taken as that epoch ends."""
        if self._writer.folder is None:
            raise ConfigError(
                "This runner has no folder to save in: make it as LocalRunner(folder)."
            )
        if self._is_training:
            self._writer.request_save()
        elif not self._phases_to_skip:
            starting_weights.load_once(self.algo)
            self._writer.save(self._run)

    def restore(
        self,
        from_dir: str | os.PathLike[str],
        from_epoch: int | None = None,
        *,
        backend: str | None = None,
        device: str | None = None,
    ) -> None:
        """Load a snapshot, which may run pickled code, so that `resume` can go on from it.

        After `setup`, the state goes into those parts. Otherwise they are built from the snapshot,
        on another `backend` or `device` if one is given. The run goes on in this runner's folder,
        or in `from_dir` if it has none, and keeps its snapshot settings unless others were given.
        """
        origin, contents = read_origin(RunFolder(Path(from_dir)), from_epoch)
        self._restore(origin, contents, backend, device)

    def close(self) -> None:
        """Release the sampler's workers and envs."""
        if self._run_if_any is not None:
            self._run_if_any.sampler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def algo(self) -> SomeAlgorithm:
        """The algorithm that `setup` was given, or that `restore` built."""
        return cast(SomeAlgorithm, self._run.algo)

    @property
    def policy(self) -> SomePolicy:
        """The algorithm's policy."""
        return self.algo.policy

    @property
    def sampler(self) -> Sampler:
        """Steps the training envs. Its `call`, `get_attr` and `set_attr` reach all of them."""
        return self._run.sampler

    @property
    def eval_sampler(self) -> EvaluationSampler:
        """Plays the evaluations. Its `call`, `get_attr` and `set_attr` reach only their envs."""
        return self._run.eval_sampler

    @property
    def folder(self) -> Path | None:
        """The run's folder, or None if nothing is written."""
        if self._is_training:
            self._writer.mend_folder(self._run)
        folder = self._writer.folder
        return None if folder is None else folder.path

    @property
    def epoch(self) -> int:
        """How many epochs are done."""
        return self._run.epoch

    @property
    def n_epochs(self) -> int:
        """How many epochs are planned in all."""
        return self._run.n_epochs

    @property
    def batch_size(self) -> int:
        """The steps that are planned for each epoch."""
        return self._run.batch_size

    @property
    def total_env_steps(self) -> int:
        """The steps that the training envs have taken. Evaluations do not count."""
        return self._run.sampler.total_env_steps

    @property
    def steps_done(self) -> int:
        """The steps that measure this run's progress, which `step_unit` names."""
        return meter_for(self._run).steps_done()

    @property
    def step_unit(self) -> str:
        """What `steps_done` counts: "steps" of the env, or "gradient steps"."""
        return meter_for(self._run).unit.word

    @property
    def planned_env_steps(self) -> int:
        """The total of env steps that is planned by the end of this epoch.

        It is the sum of the epochs' batch sizes, which `resume` may have changed. In a callback
        and outside the loop, it counts the epochs that are done.
        """
        is_under_way = self._meter is not None
        return self._run.plan.steps_in(self.epoch + 1 if is_under_way else self.epoch)

    @property
    def progress(self) -> float:
        """The share of the planned env steps or gradient steps that is done, from 0 to 1."""
        return (self._meter or meter_for(self._run)).share_done()

    @property
    def _run(self) -> Run:
        if self._run_if_any is None:
            raise ConfigError("The runner has no algorithm yet: call setup(algo, env) or restore.")
        return self._run_if_any

    @property
    def _checks_resume(self) -> bool:
        takes_snapshots = self.folder is not None and self.context.snapshot_mode != "none"
        steps_envs = as_trainable(self.algo).takes_env_steps()
        return takes_snapshots and steps_envs and self._run.check_resume

    def _restore_requeued(self, folder: RunFolder) -> None:
        origin, contents = read_origin(folder)
        requeue.refuse_other_settings(folder, contents, self._writer.description.config(self._run))
        self._restore(origin, contents)
        self._phases_to_skip = self._writer.phase

    def _restore(
        self,
        origin: Origin,
        contents: Contents,
        backend: str | None = None,
        device: str | None = None,
    ) -> None:
        details = contents.fields["details"]
        self.n_threads = self.n_threads or details["n_threads"]
        run = self._run_if_any
        if run is None:
            device = snapshots.load_backend(contents, backend, device)
            set_framework_threads(self.n_threads)
            run = snapshots.rebuild_parts(contents, backend, device)
            run.attach(self)
        elif backend or device:
            raise ConfigError(
                "After setup, the parts decide the backend and device: leave them out."
            )
        snapshots.load_state(contents, run)
        starting_weights.mark_as_started(run.algo)
        as_trainable(run.algo).note_run_sampler(run.sampler)
        earlier = self._writer.description
        self.context = self.context._continuing(origin.folder.path, details["context"])
        self._use_run(run)
        self._writer.description.continue_from(run, details, earlier)
        self._writer.continue_from(origin, contents, run)

    def _use_run(self, run: Run) -> None:
        self._run_if_any = run
        self._writer = self._new_writer()
        self._phases_to_skip = 0

    def _new_writer(self) -> CheckpointWriter:
        return CheckpointWriter(self.context, n_threads=self.n_threads, console=self._console)

    def _train(self) -> float:
        run, writer = self._run, self._writer
        as_trainable(run.algo).check_ready()
        tabular.as_dict.clear()  # A run that failed may have left values in the table.
        with (
            training_threads(self.n_threads, run.algo.policy),
            self._switches.applied(run.algo.policy, self.context.config),
            self._interrupts.deferred(),
            writer.opened(run, has_callbacks=any(map(_is_from_user, self.callbacks))),
        ):
            if self._checks_resume:
                rehearsal.warn_if_resume_is_inexact(run)
            run.sampler._take_info_totals(run.log_info)  # Start summing these keys, from zero.
            # In a new run, the algorithm's code before its loop must draw from the stored
            # generators too.
            if not run.epoch:
                run.apply_pending_generators()
            self._is_training = True
            self._clock_origin = None
            try:
                run.algo.train(self)
                # The algorithm left its loop early, which ends the run.
                if self._clock_origin is not None:
                    self.stop()
                    self._finish_epoch()
            finally:
                self._is_training = False
                self._meter = None
            writer.save(run)
        return run.average_return

    def _finish_epoch(self) -> None:
        """Evaluate, call the callbacks, log and save. Between epochs it does nothing."""
        run, writer = self._run, self._writer
        if self._clock_origin is None:
            return
        run.epoch += 1
        run.seconds = time.perf_counter() - self._clock_origin
        self._clock_origin = self._meter = None
        if run.epoch == 1 and self._checks_resume:
            rehearsal.warn_if_state_is_lost(run)
        meter = meter_for(run)
        epoch_report.record_progress(run, meter)
        if epoch_report.evaluate_if_due(run):
            writer.save_best_policy(run)
        for callback in self.callbacks:
            callback(self)
        writer.write_row(run, meter.steps_done())
        consider_compiler(run, self.context.config)
        writer.update_config(run)
        writer.save_if_due(run, self._interrupts)


Trainer = LocalRunner


def _is_from_user(callback: Callback) -> bool:
    """False for the functions that suites, `check_resume` and `compat` add by themselves."""
    return not (inspect.isroutine(callback) and str(callback.__module__).startswith("garage_lite."))
