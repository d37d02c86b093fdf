"""A sweep's search with Optuna, which tries the same trials whether or not it is interrupted."""

import itertools
import statistics
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from garage_lite.bench.jobs import Job, Result
from garage_lite.bench.journal import open_journal
from garage_lite.bench.pool import Pool
from garage_lite.bench.space import Point, Space
from garage_lite.core.errors import import_extra
from garage_lite.functional import interquartile_mean

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial, Trial

# A trial reports its score after these shares of its first seed, and then after each whole seed.
_PRUNING_SHARES = (0.25, 0.5, 0.75)
_STUDY = "sweep"
_SEED_STRIDE = 1_000_003  # So that searches with other seeds share no trial's seed.
# The user attribute of the trials that count towards `n_trials`. A trial that was killed while its
# settings were being drawn is marked as failed without it, and so is replaced.
_HAS_ENDED = "has_ended"


class OptunaSearch:
    """Runs the trials that Optuna suggests in an open `Pool`, and prunes unpromising ones.

    Args:
        make_jobs: Gives a job for each seed, from the varied settings.
        measure: Gives the number to maximise, from a job's result.
    """

    def __init__(
        self,
        pool: Pool,
        space: Space,
        make_jobs: Callable[[Point], list[Job]],
        measure: Callable[[Result], float],
        seed: int,
    ) -> None:
        self._pool, self._space, self._make_jobs, self._measure = pool, space, make_jobs, measure
        self._seed = seed
        self._asking = threading.Lock()
        self._optuna = optuna = import_extra("optuna", "tune")
        self._states = optuna.trial.TrialState
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._storage = open_journal(pool.folder.path)
        self._study = optuna.create_study(
            study_name=_STUDY,
            storage=self._storage,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
            load_if_exists=True,
        )

    def run(self, n_trials: int) -> list[Point]:
        """Run trials until `n_trials` have ended. Returns the varied settings of each."""
        n_left = max(0, n_trials - len(self._ended()))
        interrupted = self._interrupted()[:n_left]
        new = [None] * (n_left - len(interrupted))
        self._pool.map(self._run_trial, [*interrupted, *new])
        return [self._settings_of(trial) for trial in self._ended()]

    def _ended(self) -> "list[FrozenTrial]":
        trials = self._study.get_trials(deepcopy=False)
        return [t for t in trials if t.state.is_finished() and t.user_attrs.get(_HAS_ENDED)]

    def _running(self) -> "list[FrozenTrial]":
        return list(self._study.get_trials(states=[self._states.RUNNING]))

    def _interrupted(self) -> "list[FrozenTrial]":
        """The trials that a kill left running. Those that lack settings are marked as failed."""
        for trial in self._running():
            if trial.params.keys() != self._space.axes.keys():
                self._study.tell(trial.number, state=self._states.FAIL)
        return self._running()

    def _settings_of(self, trial: "Trial | FrozenTrial") -> Point:
        return self._space.suggest(self._optuna.trial.FixedTrial(trial.params))

    def _ask(self) -> "Trial":
        """Start a new trial. Each has its own seed, so a kill loses no state of the sampler."""
        with self._asking:
            trials = self._study.get_trials(deepcopy=False)
            place = sum(
                t.state == self._states.RUNNING or _HAS_ENDED in t.user_attrs for t in trials
            )
            seed = (self._seed * _SEED_STRIDE + place) % 2**32
            self._study.sampler = self._optuna.samplers.TPESampler(seed=seed, n_startup_trials=5)
            trial = self._study.ask()
            self._space.suggest(trial)
        return trial

    def _reopen(self, number: int) -> "Trial":
        study_id = self._storage.get_study_id_from_name(_STUDY)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        return self._optuna.trial.Trial(self._study, trial_id)

    def _run_trial(self, interrupted: "FrozenTrial | None") -> None:
        """Go on with an interrupted trial, or with None run a new one."""
        if interrupted is None:
            trial, last_reported = self._ask(), 0
        else:
            trial, last_reported = self._reopen(interrupted.number), interrupted.last_step or 0
        jobs = self._make_jobs(self._settings_of(trial))

        def goes_on(step: int, score: float) -> bool:
            if step > last_reported:
                trial.report(score, step)
            return step < last_reported or not trial.should_prune()

        # An interrupted trial skips the shares that it has reported. It repeats the last of them,
        # since the kill may have come before the decision to prune.
        first_step = max(1, last_reported)
        shares, steps = _PRUNING_SHARES[first_step - 1 :], itertools.count(first_step)
        scores: list[float] = []
        for job in jobs:
            self._pool.folder.plan([job])
            result = self._pool.run(
                job,
                () if scores else shares,
                lambda early: goes_on(next(steps), self._measure(early)),
            )
            if result.status != "finished":
                break
            scores.append(self._measure(result))
            if not goes_on(len(_PRUNING_SHARES) + len(scores), statistics.mean(scores)):
                break
        trial.set_user_attr(_HAS_ENDED, True)
        if len(scores) == len(jobs):
            self._study.tell(trial, float(interquartile_mean(scores)))
        else:
            self._study.tell(
                trial, state=self._states.FAIL if result.error else self._states.PRUNED
            )
