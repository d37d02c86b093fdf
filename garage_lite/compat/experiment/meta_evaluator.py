"""Scores a meta-learning algorithm on tasks that it must first adapt to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from garage_lite.compat._dtypes import EpisodeBatch, TimeStep
from garage_lite.compat._functions import obtain_evaluation_episodes
from garage_lite.compat._performance import Performance, task_names
from garage_lite.compat._refusals import refuse
from garage_lite.compat.envs._wrapper import as_environment
from garage_lite.compat.experiment.task_sampler import TaskSampler
from garage_lite.compat.np.algos.meta_rl_algorithm import MetaRLAlgorithm
from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.sampler.env_update import ExistingEnvUpdate, updated_env
from garage_lite.compat.sampler.worker import Worker, check_worker_class
from garage_lite.core import ConfigError, logger, tabular
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, check

#: Those of `PEARLWorker`. Other workers' arguments are about many envs, or about trials.
_KNOWN_WORKER_ARGUMENTS = {"deterministic", "accum_context"}


class MetaEvaluator:
    """On each task the algorithm explores, adapts, and then plays the episodes that are logged.

    Args:
        n_exploration_eps: The episodes that it adapts from.
        n_test_tasks: How many tasks each evaluation draws. By default all that there are.
        n_test_episodes: The adapted policy plays until it has taken the steps of so many episodes
            of full length.
        prefix: Begins the name of each column.
        test_task_names: By task id, for envs whose infos have a `task_id` and no `task_name`.
        worker_args: For a `PEARLWorker`. `deterministic` takes the mean actions, and
            `accum_context` shows each step to the policy's `update_context`.
    """

    def __init__(
        self,
        *,
        test_task_sampler: TaskSampler,
        n_exploration_eps: int = 10,
        n_test_tasks: int | None = None,
        n_test_episodes: int = 1,
        prefix: str = "MetaTest",
        test_task_names: Sequence[str] | None = None,
        worker_class: type[Worker] = DefaultWorker,
        worker_args: Mapping[str, Any] | None = None,
    ) -> None:
        check_worker_class(worker_class)
        if not _KNOWN_WORKER_ARGUMENTS.issuperset(worker_class.argument_names):
            advice = "An evaluation plays whole episodes, one at a time. Leave it out."
            refuse(self, "worker_class", worker_class, advice)
        for name in (worker_args or {}).keys() - set(worker_class.argument_names):
            kind = f"entry of worker_args for {worker_class.__name__}"
            raise ConfigError(unknown_name(kind, name, worker_class.argument_names))
        if n_test_tasks is None and (n_test_tasks := test_task_sampler.n_tasks) is None:
            raise ConfigError("The test tasks cannot be counted: say how many, by n_test_tasks.")
        self._task_sampler, self._task_names = test_task_sampler, test_task_names
        self._n_tasks = check("n_test_tasks", n_test_tasks, Count)
        self._n_exploration_eps = check("n_exploration_eps", n_exploration_eps, Count)
        self._n_test_episodes = check("n_test_episodes", n_test_episodes, Count)
        self._prefix, self._worker_args = prefix, dict(worker_args or {})
        self._n_evaluations = 0

    def evaluate(self, algo: MetaRLAlgorithm, test_episodes_per_task: int | None = None) -> None:
        """Put the adapted policies' scores into `tabular`, by task and as a whole.

        Args:
            test_episodes_per_task: In place of `n_test_episodes`.
        """
        count = check("test_episodes_per_task", test_episodes_per_task, Count | None)
        logger.log(f"Adapting to {self._n_tasks} test tasks")
        discount = getattr(algo, "discount", 1.0)
        name_map = None if self._task_names is None else dict(enumerate(self._task_names))
        env, update, results, names = None, None, [], []
        for update in self._task_sampler.sample(self._n_tasks):
            # An env of a pool outlives the evaluation, so it is neither closed nor replaced.
            env = updated_env(None if isinstance(update, ExistingEnvUpdate) else env, update)
            for episode in self._try_task(algo, env, count or self._n_test_episodes):
                results.append(Performance.of(episode, discount))
                names += task_names(episode, name_map)
        if env is not None and not isinstance(update, ExistingEnvUpdate):
            env.close()
        with tabular.prefix(f"{self._prefix}/" if self._prefix else ""):
            performance = Performance.concatenate(results)
            performance.record_by_task(self._n_evaluations, names, self._task_names)
        self._n_evaluations += 1

    def _try_task(self, algo: MetaRLAlgorithm, env: Any, n_episodes: int) -> list[EpisodeBatch]:
        env, explorer = as_environment(env), algo.get_exploration_policy()
        adapted = algo.adapt_policy(explorer, self._play(explorer, env, self._n_exploration_eps))
        policy = explorer if adapted is None else adapted  # It may have adapted in place.
        episodes: list[EpisodeBatch] = []
        limit, played = env.spec.max_episode_length, 0
        while played < n_episodes * (limit or 1):  # Without a limit, episodes are counted.
            episodes.append(self._play(policy, env, 1))
            played += len(episodes[-1].rewards) if limit else 1
        return episodes

    def _play(self, policy: Any, env: Any, n_episodes: int) -> EpisodeBatch:
        deterministic = bool(self._worker_args.get("deterministic"))
        limit = env.spec.max_episode_length
        episodes = obtain_evaluation_episodes(policy, env, limit, n_episodes, deterministic)
        if self._worker_args.get("accum_context"):
            _show_steps(policy, episodes)
        return episodes


def _show_steps(policy: Any, episodes: EpisodeBatch) -> None:
    columns: dict[str, np.ndarray] = {
        "observation": episodes.observations,
        "action": episodes.actions,
        "reward": episodes.rewards,
        "next_observation": episodes.next_observations,
        "step_type": episodes.step_types,
    }
    no_infos: dict[str, Any] = {"episode_info": {}, "env_info": {}, "agent_info": {}}
    for row in range(len(episodes.rewards)):
        step = {name: column[row] for name, column in columns.items()}
        policy.update_context(TimeStep(env_spec=episodes.env_spec, **step, **no_infos))
