"""Using a meta-policy: scoring it on held-out tasks, and adapting it to a new one."""

import os
from collections.abc import Sequence
from typing import TypeAlias, TypedDict, Unpack

from garage_lite.algos import MetaAlgorithm, TaskReturns
from garage_lite.algos.meta.evaluation import held_out_tasks, policy_for_task, returns_on_tasks
from garage_lite.algos.trainable import AlgorithmLike, as_trainable
from garage_lite.components import Policy
from garage_lite.core import ConfigError
from garage_lite.core.hints import explains_keywords
from garage_lite.core.protocols import EnvSource
from garage_lite.core.settings import Count, Natural, check
from garage_lite.envs import TaskDistribution
from garage_lite.experiment.files.policy_file import load_meta_algorithm

#: A meta-learning run's folder, its policy file, or the algorithm itself.
MetaPolicy: TypeAlias = str | os.PathLike[str] | AlgorithmLike


class LoadingOptions(TypedDict, total=False):
    """The arguments of `load_policy`, for a meta-policy that is stored."""

    backend: str | None
    best: bool
    device: str
    allow_pickle: bool


class MetaEvaluator:
    """Adapts to each test task from that task's own episodes, and scores the result.

    It steps copies of the env, in this process, and changes neither the algorithm nor the tasks.

    Args:
        tasks: A `TaskDistribution`, whose test tasks are used. Or an env with tasks, of which 20
            are drawn. Or a list of envs, each of which is a test task.
        n_episodes: Episodes on each task after adaptation. By default `rollouts_per_meta_task`.
        deterministic: Whether to act deterministically after adaptation. Actions are sampled while
            adapting, except that RL² then acts deterministically throughout.
        seed: The same seed gives the same scores.

    Attributes:
        test_tasks: The tasks, in the order of the scores.
    """

    @explains_keywords
    def __init__(
        self,
        tasks: TaskDistribution | EnvSource | Sequence[EnvSource],
        *,
        n_episodes: int | None = None,
        deterministic: bool = False,
        seed: int = 0,
    ) -> None:
        self.n_episodes = check("n_episodes", n_episodes, Count | None)
        self.deterministic = check("deterministic", deterministic, bool)
        self.seed = check("seed", seed, Natural)
        self._env, self.test_tasks = held_out_tasks(tasks, self.seed)

    def evaluate(self, meta_policy: MetaPolicy, **loading: Unpack[LoadingOptions]) -> TaskReturns:
        """The returns before and after adaptation. It takes a meta-policy as `adapt` does."""
        return returns_on_tasks(
            _as_algorithm(meta_policy, loading),
            self._env,
            self.test_tasks,
            n_episodes=self.n_episodes,
            deterministic=self.deterministic,
            seed=self.seed,
        )


def adapt(
    meta_policy: MetaPolicy,
    env: EnvSource,
    task: object = None,
    *,
    n_episodes: int | None = None,
    seed: int = 0,
    **loading: Unpack[LoadingOptions],
) -> Policy:
    """Adapt to one task, and give an ordinary policy for it. The meta-policy stays as it is.

    Args:
        meta_policy: A run's folder, its policy file, or the algorithm.
        env: An id, a function that makes an env, or an env, which is stepped and not copied.
        task: What is passed to the env's `set_task`. By default the env keeps its present task.
        n_episodes: How much to adapt from: episodes in each inner step for MAML, episodes in all
            for PEARL, and trials for RL². By default `rollouts_per_meta_task`.
        loading: For a stored meta-policy: `backend`, `best`, `device` and `allow_pickle`, as for
            `load_policy`.
    """
    algo = _as_algorithm(meta_policy, loading)
    seed = check("seed", seed, Natural)
    count = check("n_episodes", n_episodes, Count | None)
    return policy_for_task(algo, env, task, n_episodes=count, seed=seed)


def _as_algorithm(meta_policy: MetaPolicy, loading: LoadingOptions) -> MetaAlgorithm:
    if isinstance(meta_policy, str | os.PathLike):
        return load_meta_algorithm(meta_policy, **loading)
    if (algorithm := as_trainable(meta_policy).adaptation_to_save()) is None:
        raise ConfigError(
            f"A {type(meta_policy).__name__} does not say how to adapt. Pass the folder of a "
            "meta-learning run, or its algorithm."
        )
    if loading:
        raise ConfigError(f"Only a stored meta-policy takes {', '.join(loading)}.")
    return algorithm
