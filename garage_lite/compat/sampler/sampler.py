"""The base of garage's samplers."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from garage_lite import sampler as core_sampler
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._facade import Facade
from garage_lite.compat._types import Agent, AgentUpdate, AgentUpdates
from garage_lite.compat.sampler._translation import (
    collect_episodes,
    collect_fragments,
    count_tasks,
    is_built_in_agent,
    updated_agent,
)
from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.sampler.env_update import EnvUpdates, updated_env
from garage_lite.compat.sampler.fragment_worker import FragmentWorker
from garage_lite.compat.sampler.vec_worker import VecWorker
from garage_lite.compat.sampler.worker import Worker
from garage_lite.compat.sampler.worker_factory import WorkerFactory
from garage_lite.core import ConfigError, Score
from garage_lite.envs import GymEnv, copy_env

#: More envs in one process would save little time, and each takes memory.
_MOST_ENVS_IN_A_PROCESS = 16


class Sampler(Facade):
    """Collects episodes with copies of the envs that it is given.

    Usually no `Worker` is made, and one sampler of the core does the work of all of them. A list of
    agents or an `env_update` needs separate workers, which then take turns in this process.

    Args:
        agents: A policy, or a list with one for each worker.
        envs: An env or an `EnvUpdate`, or a list with one for each worker.
        worker_factory: Replaces all of the arguments after it.
    """

    def __init__(
        self,
        agents: Agent | Sequence[Agent],
        envs: EnvUpdates,
        *,
        worker_factory: WorkerFactory | None = None,
        max_episode_length: float | None = None,
        is_tf_worker: bool = False,
        seed: int | None = None,
        n_workers: int | None = None,
        worker_class: type[Worker] = DefaultWorker,
        worker_args: Mapping[str, object] | None = None,
    ) -> None:
        settings = (max_episode_length, seed, n_workers, worker_args)
        if worker_factory is None:
            lists = [each for each in (envs, agents) if isinstance(each, list)]
            if n_workers is None and lists:
                n_workers = len(lists[0])
            worker_factory = WorkerFactory(
                max_episode_length=max_episode_length,
                is_tf_worker=is_tf_worker,
                seed=seed,
                n_workers=n_workers,
                worker_class=worker_class,
                worker_args=worker_args,
            )
        elif worker_class is not DefaultWorker or any(each is not None for each in settings):
            raise ConfigError(
                "A worker_factory has all of the workers' settings: give max_episode_length, "
                "seed, n_workers, worker_class and worker_args to it, and not to the sampler."
            )
        for given in (agents, envs):
            worker_factory.prepare_worker_messages(given)  # It checks the length of a list.
        self.agents: Any = agents  # One agent or a list, and an update may change which.
        self.envs: Any = envs
        self._factory = worker_factory
        self._core: core_sampler.Sampler | None = None
        self._workers: list[Worker] = []

    @classmethod
    def from_worker_factory(
        cls, worker_factory: WorkerFactory, agents: Agent | Sequence[Agent], envs: EnvUpdates
    ) -> Self:
        return cls(agents, envs, worker_factory=worker_factory)

    def obtain_samples(
        self,
        itr: int,
        num_samples: int,
        agent_update: AgentUpdates,
        env_update: EnvUpdates = None,
    ) -> EpisodeBatch:
        """Collect episodes, or a `FragmentWorker`'s fragments, until there are `num_samples` steps.

        Args:
            agent_update: Another agent or its parameters, a list of those, or None.
            env_update: Another env or an `EnvUpdate`, a list of those, or None.
        """
        del itr  # No sampler needs the iteration's number.
        self._update(agent_update, env_update)
        core = self.sized_for(num_samples)
        if self._workers:
            return self._take_turns(num_samples)
        if self.takes_fragments:
            longest = self.worker_args.get("timesteps_per_call", 1)
            return collect_fragments(core, self.agents, num_samples, longest)
        episodes = collect_episodes(
            core,
            self.agents,
            is_batched=self._is_vectorized,
            batch_size=num_samples,
            fewest_episodes=True,
        )
        return self.worker_class._postprocess(episodes, self.agents)

    def obtain_exact_episodes(
        self, n_eps_per_worker: int, agent_update: AgentUpdates, env_update: EnvUpdates = None
    ) -> EpisodeBatch:
        """Collect `n_eps_per_worker` episodes with each worker, in the order of the workers."""
        self._update(agent_update, env_update)
        self._make_workers()
        turns = [worker for worker in self._workers for _ in range(n_eps_per_worker)]
        return self._join_and_count([worker.rollout() for worker in turns])

    def start_worker(self) -> None:
        """Workers start by themselves when they are first needed."""

    def shutdown_worker(self) -> None:
        """Release the processes and the envs. A later call of `obtain_samples` makes new ones."""
        if self._core is not None:
            self._core.close()

    @property
    def total_env_steps(self) -> int:
        return 0 if self._core is None else self._core.total_env_steps

    @property
    def n_workers(self) -> int:
        return self._factory.n_workers

    @property
    def max_episode_length(self) -> float | None:
        return self._factory._max_episode_length

    @property
    def worker_class(self) -> type[Worker]:
        return self._factory._worker_class

    @property
    def worker_args(self) -> dict[str, Any]:
        return self._factory._worker_args

    @property
    def takes_fragments(self) -> bool:
        """Whether batches hold fragments of episodes, as those of a `FragmentWorker` do."""
        return issubclass(self.worker_class, FragmentWorker)

    def to_core(self) -> core_sampler.Sampler:
        return self.sized_for(None)

    def sized_for(self, batch_size: int | None) -> core_sampler.Sampler:
        """The core's sampler. The first call makes it, with enough envs for `batch_size` steps."""
        if self._core is not None:
            return self._core
        given = self._listed_envs()
        if (
            self._workers
        ):  # They step their own envs, and the core's sampler only counts their steps.
            self._core = self.new_core(self._own_env(given[0]), 1)
        elif isinstance(self.envs, list):
            self._core = self.new_core([self._own_env(each) for each in given])
        else:
            env = self._own_env(self.envs)
            self._core = self.new_core(env, self._n_envs(env, batch_size))
        return self._core

    def new_core(
        self, env: GymEnv | list[GymEnv], n_envs: int | None = None
    ) -> core_sampler.Sampler:
        """Make the core's counterpart of this sampler, with the same seed."""
        return core_sampler.LocalSampler(env, n_envs=n_envs, seed=self._factory._seed)

    @property
    def _n_processes(self) -> int:
        return 1

    @property
    def _is_vectorized(self) -> bool:
        return issubclass(self.worker_class, VecWorker)

    def _n_envs(self, env: GymEnv, batch_size: int | None) -> int:
        """How many copies of the env to step, in all processes together."""
        is_count_given = self._factory._is_count_given
        n_workers = self.n_workers if is_count_given else self._n_processes
        if self._is_vectorized:
            return n_workers * int(self.worker_args.get("n_envs", VecWorker.DEFAULT_N_ENVS))
        if not is_built_in_agent(self.agents):  # A user's policy may remember only one episode.
            return self._n_processes
        n_episodes = math.ceil((batch_size or 1) / (env.spec.max_episode_length or math.inf))
        # Each copy of a multi-task env holds an env for every task, and should play all of them.
        n_tasks = count_tasks(self.envs)
        most = n_workers if is_count_given else n_workers * _MOST_ENVS_IN_A_PROCESS // n_tasks
        return max(self._n_processes, min(n_episodes // n_tasks, most))

    def _listed_envs(self) -> list[EnvUpdates]:
        """All the envs and updates that were given, in one flat list."""
        by_worker = self.envs if isinstance(self.envs, list) else [self.envs]
        listed: list[EnvUpdates] = []
        for entry in by_worker:
            listed += entry if isinstance(entry, list) else [entry]
        return listed

    def _own_env(self, given: EnvUpdates) -> GymEnv:
        """The core's adapter for a copy of a given env, or for the env that an update makes."""
        env = updated_env(None, copy_env(given))
        return self.worker_class._env_to_step(env, self.max_episode_length)

    def _update(self, agent_update: AgentUpdates, env_update: EnvUpdates) -> None:
        """Apply the updates, and make separate workers if one core sampler no longer serves."""
        has_own_agents = isinstance(self.agents, list) or isinstance(agent_update, list)
        if not has_own_agents:
            # Only a list holds an update for each worker. A tuple holds one agent's parameters.
            self.agents = updated_agent(self.agents, cast(AgentUpdate, agent_update))
            agent_update = None
        plays_envs_in_turn = isinstance(self.envs, list) and not is_built_in_agent(self.agents)
        if has_own_agents or plays_envs_in_turn or env_update is not None:
            self._make_workers()
        if self._workers:
            self._update_workers(agent_update if has_own_agents else self.agents, env_update)

    def _make_workers(self) -> None:
        if not self._workers:
            self._workers = list(map(self._factory, range(self.n_workers)))
            self._update_workers(self.agents, self.envs)

    def _update_workers(self, agent_update: AgentUpdates, env_update: EnvUpdates) -> None:
        agents = self._factory.prepare_worker_messages(agent_update)
        envs = self._factory.prepare_worker_messages(env_update, copy_env)
        for worker, agent, env in zip(self._workers, agents, envs, strict=True):
            worker.update_agent(agent)
            worker.update_env(env)

    def _take_turns(self, n_steps: int) -> EpisodeBatch:
        batches, workers = [], itertools.cycle(self._workers)
        while n_steps > 0:
            batches.append(next(workers).rollout())
            n_steps -= len(batches[-1].rewards)
        return self._join_and_count(batches)

    def _join_and_count(self, batches: list[EpisodeBatch]) -> EpisodeBatch:
        """Join the workers' batches, and count their steps and scores for the run's log."""
        batch = EpisodeBatch.concatenate(*batches)
        ends = np.cumsum(batch.lengths)
        returns = np.add.reduceat(batch.rewards, ends - batch.lengths)
        scores = [Score(float(r), int(n)) for r, n in zip(returns, batch.lengths, strict=True)]
        self.to_core().count_elsewhere(int(ends[-1]), [] if self.takes_fragments else scores)
        return batch
