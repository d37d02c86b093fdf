"""What meta-learning algorithms share: their sampler, and their evaluation on held-out tasks."""

import abc
import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from garage_lite.algos.algorithm import Algorithm, Runner
from garage_lite.algos.meta.evaluation import held_out_tasks, policy_for_task, returns_on_tasks
from garage_lite.components import Policy
from garage_lite.core import ConfigError, EpisodeBatch, State, configurable, tabular, tree
from garage_lite.core.settings import Count, EnvCount
from garage_lite.envs import GymEnv
from garage_lite.envs.scores import RAW_RETURN
from garage_lite.sampler import EvaluationSampler, MAMLSampler, Sampler
from garage_lite.sampler.choice import SamplerChoice

# These decide which envs the sampler makes, so they cannot change once it is built.
_LAYOUT_SETTINGS = ("meta_batch_size", "envs_per_task", "episodes_per_trial")
_SAMPLER_SETTINGS = (*_LAYOUT_SETTINGS, "rollouts_per_meta_task")


class TaskReturns(NamedTuple):
    """Returns before and after adaptation, each of shape (task, episode)."""

    pre: np.ndarray
    post: np.ndarray

    def record(self, prefix: str = "") -> None:
        """Put the means into this epoch's row of the log."""
        tabular.record(f"{prefix}PreAdaptation/AverageReturn", float(self.pre.mean()))
        tabular.record(f"{prefix}PostAdaptation/AverageReturn", float(self.post.mean()))


def meta_sampler_of(runner: Runner) -> MAMLSampler:
    """The run's sampler, which `MetaAlgorithm.sampler_for_run` has made or checked."""
    return cast(MAMLSampler, runner.sampler)


def returns_by_task(batches: Sequence[EpisodeBatch]) -> np.ndarray:
    """The returns, of shape (task, episode), before any scaling of the rewards by a wrapper."""
    return np.array(
        [
            batch.env_infos[RAW_RETURN][np.cumsum(batch.lengths) - 1]
            if RAW_RETURN in batch.env_infos
            else batch.undiscounted_returns
            for batch in batches
        ]
    )


@configurable
class MetaAlgorithm(Algorithm):
    """Trains on a `MAMLSampler`, which `runner.setup` builds from these settings.

    Attributes:
        meta_batch_size: The tasks in each update.
        rollouts_per_meta_task: The episodes, or for RL² the trials, to adapt from.
        envs_per_task: By default 1, or `n_envs // meta_batch_size` if the run has `n_envs`.
    """

    meta_batch_size: EnvCount = 20
    rollouts_per_meta_task: Count = 10
    envs_per_task: EnvCount | None = None

    transient_fields: ClassVar[tuple[str, ...]] = ("_layout_of_run",)

    def __post_init__(self) -> None:
        self._layout_of_run: dict[str, int | None] = {}
        super().__post_init__()

    def apply_setting(self, name: str) -> None:
        if name in self._layout_of_run and getattr(self, name) != self._layout_of_run[name]:
            raise ConfigError(
                f"{name} cannot change after runner.setup, which built the envs from it. Assign "
                "it to algo.clone(), and set that up in a new run."
            )
        super().apply_setting(name)

    @abc.abstractmethod
    def try_tasks(
        self,
        sampler: MAMLSampler,
        tasks: Sequence[Any],
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
    ) -> TaskReturns:
        """Adapt to each task and measure the returns, without changing the algorithm.

        Args:
            n_episodes: How many to play after adaptation, by default `rollouts_per_meta_task`.
            deterministic: Whether to act deterministically in the episodes after adaptation.
        """

    @abc.abstractmethod
    def adapted_policy(self, sampler: MAMLSampler, task: Any) -> Policy:
        """A new policy that is adapted to the task, and takes the env's own observations."""

    def demonstration(self, env: GymEnv, *, seed: int) -> tuple[Policy, GymEnv]:
        """The policy and the env that `garage-lite play` shows, for the env's present task.

        By default they are the adapted policy and the env itself.
        """
        return policy_for_task(self, env, None, n_episodes=None, seed=seed), env

    def state_for_adapting(self) -> State:
        """The state to store in a policy file. It may leave out what only training needs."""
        return self.get_state()

    def train_in_rounds(
        self, runner: Runner, learn: Callable[[MAMLSampler, float], TaskReturns]
    ) -> None:
        """Call `learn(sampler, progress)` until the run has taken `batch_size` steps an epoch."""
        for _ in runner.step_epochs():
            sampler = meta_sampler_of(runner)
            sampler.rollouts_per_meta_task = self.rollouts_per_meta_task
            results = []
            while runner.total_env_steps < runner.planned_env_steps:
                results.append(learn(sampler, runner.progress))
            if results:
                TaskReturns(*tree.concatenate(results)).record()
            else:
                warnings.warn(
                    f"One update takes more than batch_size ({runner.batch_size}) steps, so some "
                    "epochs are empty. batch_size counts the steps of all tasks, before and after "
                    "adapting.",
                    stacklevel=3,
                )
            self.log_metrics()

    def make_sampler(self, env: Any, **options: Any) -> MAMLSampler:
        """A sampler with this algorithm's settings. `options` are keywords of `MAMLSampler`."""
        return MAMLSampler(env, **{**self._sampler_settings(), **options})

    def sampler_for_run(
        self, env: Any, sampler: SamplerChoice, *, n_envs: int | None, n_workers: int | None
    ) -> Sampler:
        self._layout_of_run = {}
        if isinstance(sampler, Sampler) or env is None:
            ready = super().sampler_for_run(env, sampler, n_envs=n_envs, n_workers=n_workers)
            self._adopt_sampler(ready)
            return ready
        place = "local" if sampler in (None, MAMLSampler) else sampler
        return self.make_sampler(env, sampler=place, n_envs=n_envs, n_workers=n_workers)

    def note_run_sampler(self, sampler: Sampler) -> None:
        self._layout_of_run = {name: getattr(sampler, name) for name in _LAYOUT_SETTINGS}

    def check_evaluation_env(self, env: Any) -> None:
        held_out_tasks(env, 0, "validation")

    def evaluation_returns(
        self, sampler: EvaluationSampler, n_episodes: int, *, seed: int
    ) -> np.ndarray:
        """The returns after adapting to each validation task. They decide the best policy."""
        env, tasks = held_out_tasks(sampler.env, seed, "validation")
        returns = returns_on_tasks(
            self,
            env,
            tasks,
            n_episodes=n_episodes,
            deterministic=False,
            seed=seed,
            evaluation=sampler,
        )
        returns.record("Evaluation/")
        return returns.post

    def adaptation_to_save(self) -> "MetaAlgorithm":
        return self

    def _sampler_settings(self) -> dict[str, int | None]:
        """The settings for `MAMLSampler`. `episodes_per_trial` is None except in RL²."""
        return {name: getattr(self, name, None) for name in _SAMPLER_SETTINGS}

    def _adopt_sampler(self, sampler: Sampler) -> None:
        """Copy the settings of a user's own sampler, so that the policy file records them."""
        name = type(self).__name__
        if not isinstance(sampler, MAMLSampler):
            raise ConfigError(
                f"{name} needs a MAMLSampler, not a {type(sampler).__name__}. Pass the env, and "
                "the sampler by name."
            )
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        for setting, own in self._sampler_settings().items():
            given = getattr(sampler, setting)
            is_chosen = given is None or setting not in defaults or own != defaults[setting]
            if own != given and is_chosen:
                raise ConfigError(
                    f"{name} has {setting}={own}, but its sampler has {given}. Make them agree."
                )
        for setting in defaults.keys() & _SAMPLER_SETTINGS:
            setattr(self, setting, getattr(sampler, setting))
