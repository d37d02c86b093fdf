"""Scores a meta-learning algorithm on tasks that it must first adapt to."""

from collections.abc import Mapping, Sequence
from typing import Any

from garage_lite.compat._dtypes import EpisodeBatch, TimeStep
from garage_lite.compat._environment import Environment
from garage_lite.compat._functions import obtain_evaluation_episodes
from garage_lite.compat._performance import Performance, task_names
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import Agent
from garage_lite.compat.envs._wrapper import as_environment
from garage_lite.compat.experiment.task_sampler import TaskSampler
from garage_lite.compat.np.algos.meta_rl_algorithm import MetaRLAlgorithm
from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.sampler.env_update import ExistingEnvUpdate, updated_env
from garage_lite.compat.sampler.worker import Worker, check_worker_args, check_worker_class
from garage_lite.core import ConfigError, logger, tabular
from garage_lite.core.protocols import Env
from garage_lite.core.settings import Count, check

#: The arguments of `PEARLWorker`. Those of other workers make no sense for single episodes.
_KNOWN_WORKER_ARGUMENTS = {"deterministic", "accum_context"}


class MetaEvaluator:
    """On each task the algorithm explores, adapts, and then plays the episodes that are logged.

    Args:
        n_exploration_eps: How many episodes the algorithm adapts from.
        n_test_tasks: How many tasks each evaluation draws. By default all that there are.
        n_test_episodes: The adapted policy plays `n_test_episodes * max_episode_length` steps,
            which is more episodes if they end early.
        prefix: The start of each column's name.
        test_task_names: The name for each task id, if the infos have no `task_name`.
        worker_args: For a `PEARLWorker`. `deterministic` takes the mean actions, and
            `accum_context` passes each step to the policy's `update_context`.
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
        worker_args: Mapping[str, object] | None = None,
    ) -> None:
        check_worker_class(worker_class)
        if not _KNOWN_WORKER_ARGUMENTS.issuperset(worker_class.argument_names):
            advice = "An evaluation plays whole episodes, one at a time. Leave it out."
            refuse(self, "worker_class", worker_class, advice)
        check_worker_args(worker_class, worker_args or {})
        if n_test_tasks is None:
            n_test_tasks = test_task_sampler.n_tasks
        if n_test_tasks is None:
            raise ConfigError("The test tasks cannot be counted: pass n_test_tasks.")
        self._task_sampler = test_task_sampler
        self._task_names = test_task_names
        self._n_tasks = check("n_test_tasks", n_test_tasks, Count)
        self._n_exploration_eps = check("n_exploration_eps", n_exploration_eps, Count)
        self._n_test_episodes = check("n_test_episodes", n_test_episodes, Count)
        self._prefix = prefix
        self._worker_args = dict(worker_args or {})
        self._n_evaluations = 0

    def evaluate(self, algo: MetaRLAlgorithm, test_episodes_per_task: int | None = None) -> None:
        """Put the adapted policies' scores into `tabular`, by task and as a whole.

        Args:
            test_episodes_per_task: Overrides `n_test_episodes` for this evaluation.
        """
        count = check("test_episodes_per_task", test_episodes_per_task, Count | None)
        logger.log(f"Adapting to {self._n_tasks} test tasks")
        discount = getattr(algo, "discount", 1.0)
        name_map = None if self._task_names is None else dict(enumerate(self._task_names))
        env = update = None
        results: list[Performance] = []
        names: list[str] = []
        for update in self._task_sampler.sample(self._n_tasks):
            # An env of a pool outlives the evaluation, so it is neither closed nor replaced.
            env = updated_env(None if isinstance(update, ExistingEnvUpdate) else env, update)
            for episode in self._adapt_and_play(algo, env, count or self._n_test_episodes):
                results.append(Performance.of(episode, discount))
                names += task_names(episode, name_map)
        if env is not None and not isinstance(update, ExistingEnvUpdate):
            env.close()
        with tabular.prefix(f"{self._prefix}/" if self._prefix else ""):
            performance = Performance.concatenate(results)
            performance.record_by_task(self._n_evaluations, names, self._task_names)
        self._n_evaluations += 1

    def _adapt_and_play(
        self, algo: MetaRLAlgorithm, env: Env, n_episodes: int
    ) -> list[EpisodeBatch]:
        """Explore one task and adapt to it. Returns the adapted policy's episodes."""
        env = as_environment(env)
        explorer = algo.get_exploration_policy()
        adapted = algo.adapt_policy(explorer, self._play(explorer, env, self._n_exploration_eps))
        policy = explorer if adapted is None else adapted  # It may have adapted in place.
        limit = env.spec.max_episode_length
        if limit is None:
            return [self._play(policy, env, 1) for _ in range(n_episodes)]
        episodes: list[EpisodeBatch] = []
        n_steps = 0
        while n_steps < n_episodes * limit:
            episodes.append(self._play(policy, env, 1))
            n_steps += len(episodes[-1].rewards)
        return episodes

    def _play(self, policy: Agent, env: Environment, n_episodes: int) -> EpisodeBatch:
        deterministic = bool(self._worker_args.get("deterministic"))
        limit = env.spec.max_episode_length
        episodes = obtain_evaluation_episodes(policy, env, limit, n_episodes, deterministic)
        if self._worker_args.get("accum_context"):
            _add_to_context(policy, episodes)
        return episodes


def _add_to_context(policy: Any, episodes: EpisodeBatch) -> None:
    """Pass each step to the policy's `update_context`, as garage's `PEARLWorker` does."""
    next_observations = episodes.next_observations
    for row in range(len(episodes.rewards)):
        step = TimeStep(
            env_spec=episodes.env_spec,
            episode_info={},
            observation=episodes.observations[row],
            action=episodes.actions[row],
            reward=episodes.rewards[row],
            next_observation=next_observations[row],
            env_info={},
            agent_info={},
            step_type=episodes.step_types[row],
        )
        policy.update_context(step)
