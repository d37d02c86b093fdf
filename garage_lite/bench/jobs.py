"""One run of a suite or a sweep, and the process that carries it out."""

import dataclasses
import hashlib
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite.core import ConfigError, StateError, pickling
from garage_lite.core.errors import unknown_name
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.curves import Curve, curve_of
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.logs.reading import Progress
from garage_lite.recipes import prepare
from garage_lite.recipes.registry import add_recipe, find_recipe
from garage_lite.recipes.scoring import evaluate_run
from garage_lite.recipes.training import Prepared
from garage_lite.transport.registered_ids import RegisteredIds
from garage_lite.transport.server import Server

#: Every run is scored from the same starts.
EVALUATION_SEED = 12345
_LONGEST_NAME = 80
_MEASURES = ("score", "success")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """What to train and how to score it.

    Attributes:
        env: The env's name in reports: its id, and in brackets its `env_kwargs` if it has any.
        env_id: What `train` gets, if that is not `env`.
        label: Names its row in reports. Jobs with the same env, label and back end share a row.
        steps: The length of the run. By default it is the preset's.
        episodes: The score is the last policy's mean return over so many episodes.
    """

    algorithm: str
    env: str
    label: str
    backend: str
    seed: int
    steps: int | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    episodes: int = 20
    deterministic: bool = True
    env_id: str | None = None

    @property
    def env_to_make(self) -> str:
        return self.env_id or self.env

    @property
    def path(self) -> Path:
        """Its run's folder, inside that of the suite."""
        return Path(
            "runs", _file_name(self.env), _file_name(self.label), f"{self.backend}-{self.seed}"
        )

    def __str__(self) -> str:
        return f"{self.label} on {self.env} ({self.backend}, seed {self.seed})"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """How a job ended.

    Attributes:
        status: "finished", "pruned" or "failed".
        success: The last policy's success rate, if the env reports success.
        seconds: The time spent in training.
        steps: Env steps, or an offline algorithm's gradient steps.
        curve: The return in training over those steps. Offline, it is that of evaluations.
    """

    job: Job
    status: str
    score: float | None = None
    success: float | None = None
    steps: int = 0
    seconds: float = 0.0
    curve: Curve = dataclasses.field(default_factory=lambda: Curve([], []))
    error: str | None = None


class JobServer(Server):
    """Runs one job in its own process. It trains in stages, so that a sweep can prune the run.

    The stages do not change the run's results.
    """

    _is_snapshot_requested = False

    def open(self, job: Job, folder: Path, recipe: np.ndarray | None, ids: RegisteredIds) -> None:
        """Prepare the run in `folder`, or restore it. `recipe` comes from `pack_recipe`."""
        ids.register()
        if recipe is not None:
            add_recipe(pickling.load(recipe))
        self._job, self._folder = job, folder
        self._last_epoch = 0
        callbacks = [self._save_if_requested, self._stop_if_due]
        prepared = _start_or_resume(job, folder, callbacks)
        self._runner, self._n_epochs, self._batch_size = prepared

    def advance(self, share: float) -> Result:
        """Train until this share of the run is done, and score the policy."""
        job, runner = self._job, self._runner
        self._last_epoch = math.ceil(share * self._n_epochs)
        if not runner.n_epochs:
            runner.train(self._n_epochs, self._batch_size)
        elif runner.epoch < self._last_epoch or share == 1:
            runner.resume(self._n_epochs)
        if share == 1:
            runner.close()
        scores = evaluate_run(
            self._folder,
            job.episodes,
            deterministic=job.deterministic,
            seed=EVALUATION_SEED,
            allow_pickle=True,
        )
        progress = Progress(self._folder / "progress.csv")
        return Result(
            job=job,
            status="finished" if share == 1 else "pruned",
            score=float(scores.returns.mean()),
            success=scores.success_rate,
            steps=runner.steps_done,
            seconds=float(progress.values("TotalTime")[-1]),
            curve=curve_of(progress),
        )

    def request_snapshot(self) -> None:
        self._is_snapshot_requested = True

    def _save_if_requested(self, runner: LocalRunner) -> None:
        if self._is_snapshot_requested:
            self._is_snapshot_requested = False
            runner.save()

    def _stop_if_due(self, runner: LocalRunner) -> None:
        if self._last_epoch <= runner.epoch < runner.n_epochs:
            runner.stop()


def _start_or_resume(
    job: Job, folder: Path, callbacks: Sequence[Callable[[LocalRunner], None]]
) -> Prepared:
    if RunFolder(folder).snapshot_epochs():
        runner = LocalRunner(callbacks=callbacks, console=False)
        runner.restore(folder, device=job.settings.get("device"))
        return Prepared(runner, runner.n_epochs, runner.batch_size)
    config = {"n_threads": 1, **job.settings}
    if find_recipe(job.algorithm).plays_in_training:  # Its curve needs no evaluations.
        config.setdefault("eval_episodes", 0)
    return prepare(
        job.algorithm,
        job.env_to_make,
        backend=job.backend,
        steps=job.steps,
        seed=job.seed,
        config=config,
        out=folder,
        resume=True,
        callbacks=callbacks,
        console=False,
    )


def check_measure(by: str) -> str:
    """Refuse a measure that results cannot be ranked by."""
    if by not in _MEASURES:
        raise ConfigError(unknown_name("measure to rank by", by, _MEASURES))
    return by


def no_success_error(folder: Path) -> ConfigError:
    return ConfigError(
        f"No run in {folder} has a success rate, which needs `is_success` or `success` in the "
        "env's infos. Rank by score."
    )


def pack_recipe(algorithm: str) -> np.ndarray | None:
    """The pickled recipe of a user's algorithm, or None for a built-in one.

    A job's process needs it, since it has not run the script that registered the algorithm.
    """
    if (recipe := find_recipe(algorithm)).is_built_in:
        return None
    try:
        return pickling.dump(recipe)
    except StateError as error:
        raise ConfigError(
            f"{algorithm} cannot be sent to another process: {error.__cause__}. "
            "Define it in a module that can be imported."
        ) from None


def _file_name(text: str) -> str:
    """The text as a file name. If it has to be changed, a hash keeps it unique."""
    name = re.sub(r"[^\w=,+.-]+", "_", text).lstrip(".")[:_LONGEST_NAME]
    return name if name == text else f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
