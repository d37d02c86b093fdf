"""garage's sampler, over one of the core's."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from garage_lite import sampler as core_sampler
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._facade import Facade
from garage_lite.compat.sampler._translation import (
    acts_in_core,
    collect_episodes,
    collect_fragments,
    updated_agent,
)
from garage_lite.compat.sampler.default_worker import DefaultWorker
from garage_lite.compat.sampler.env_update import updated_env
from garage_lite.compat.sampler.fragment_worker import FragmentWorker
from garage_lite.compat.sampler.vec_worker import VecWorker
from garage_lite.compat.sampler.worker import Worker
from garage_lite.compat.sampler.worker_factory import WorkerFactory
from garage_lite.core import ConfigError, Score
from garage_lite.envs import copy_env

#: More envs in one process would save little time, and each takes memory.
_MOST_ENVS_IN_A_PROCESS = 16


class Sampler(Facade):
    """Collects episodes with copies of the envs that it is given.

    While all workers have the same agent and keep their envs, one sampler of the core does their
    work. A list of agents or an `env_update` needs separate workers, which take turns in this
    process.

    Args:
        agents: A policy, or a list with one for each worker.
        envs: An env or an `EnvUpdate`, or a list with one for each worker.
        worker_factory: Takes the place of all arguments after it.
    """

    def __init__(
        self,
        agents: Any,
        envs: Any,
        *,
        worker_factory: WorkerFactory | None = None,
        max_episode_length: float | None = None,
        is_tf_worker: bool = False,
        seed: int | None = None,
        n_workers: int | None = None,
        worker_class: type[Worker] = DefaultWorker,
        worker_args: Mapping[str, Any] | None = None,
    ) -> None:
        settings: dict[str, Any] = {
            "max_episode_length": max_episode_length,
            "seed": seed,
            "n_workers": n_workers,
            "worker_args": worker_args,
        }
        if worker_factory is None:
            lists = [each for each in (envs, agents) if isinstance(each, list)]
            if n_workers is None and lists:
                settings["n_workers"] = len(lists[0])
            worker_factory = WorkerFactory(
                is_tf_worker=is_tf_worker, worker_class=worker_class, **settings
            )
        elif worker_class is not DefaultWorker or any(v is not None for v in settings.values()):
            raise ConfigError(
                "A worker_factory has all of the workers' settings: give max_episode_length, "
                "seed, n_workers, worker_class and worker_args to it, and not to the sampler."
            )
        for given in (agents, envs):
            worker_factory.prepare_worker_messages(given)  # It checks the length of a list.
        self.agents, self.envs, self._factory = agents, envs, worker_factory
        self._core: core_sampler.Sampler | None = None
        self._workers: list[Worker] = []

    @classmethod
    def from_worker_factory(cls, worker_factory: WorkerFactory, agents: Any, envs: Any) -> Self:
        return cls(agents, envs, worker_factory=worker_factory)

    def obtain_samples(
        self,
        itr: int,
        num_samples: int,
        agent_update: Any,
        env_update: Any = None,
    ) -> EpisodeBatch:
        """The fewest episodes, or a `FragmentWorker`'s pieces of them, with so many steps.

        Args:
            agent_update: Another agent or its parameters, a list of those, or None.
            env_update: Another env or an `EnvUpdate`, a list of those, or None.
        """
        del itr  # Nothing depends on it.
        self._update(agent_update, env_update)
        core = self.sized_for(num_samples)
        if self._workers:
            return self._take_turns(num_samples)
        if self.takes_fragments:
            longest = self.worker_args.get("timesteps_per_call", 1)
            return collect_fragments(core, self.agents, num_samples, longest)
        size = {"batch_size": num_samples, "fewest_episodes": True}
        episodes = collect_episodes(core, self.agents, is_batched=self._is_vectorized, **size)
        return self.worker_class._finished(episodes, self.agents)

    def obtain_exact_episodes(
        self, n_eps_per_worker: int, agent_update: Any, env_update: Any = None
    ) -> EpisodeBatch:
        """So many episodes of the first worker, then as many of the second, and so on."""
        self._update(agent_update, env_update)
        self._make_workers()
        turns = [worker for worker in self._workers for _ in range(n_eps_per_worker)]
        return self._counted([worker.rollout() for worker in turns])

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
        return issubclass(self.worker_class, FragmentWorker)

    def to_core(self) -> core_sampler.Sampler:
        return self.sized_for(None)

    def sized_for(self, batch_size: int | None) -> core_sampler.Sampler:
        """The core's sampler. The first call makes it, with enough envs for such batches."""
        if self._core is None:
            if isinstance(self.envs, list) and not self._workers:
                self._core = self.new_core([self._own_env(each) for each in self._listed_envs()])
            else:
                env = self._own_env(self._listed_envs()[0])
                self._core = self.new_core(
                    env, 1 if self._workers else self._n_envs(env, batch_size)
                )
        return self._core

    def new_core(self, env: Any, n_envs: int | None = None) -> core_sampler.Sampler:
        """A core sampler of this one's kind and seed, for an env of the core or a list of them."""
        return core_sampler.LocalSampler(env, n_envs=n_envs, seed=self._factory._seed)

    @property
    def _n_processes(self) -> int:
        return 1

    @property
    def _is_vectorized(self) -> bool:
        return issubclass(self.worker_class, VecWorker)

    def _n_envs(self, env: Any, batch_size: int | None) -> int:
        """Over all processes."""
        is_count_given = self._factory._is_count_given
        n_workers = self.n_workers if is_count_given else self._n_processes
        if self._is_vectorized:
            return n_workers * int(self.worker_args.get("n_envs", VecWorker.DEFAULT_N_ENVS))
        if not acts_in_core(self.agents):  # It may remember things about its one episode.
            return self._n_processes
        n_episodes = math.ceil((batch_size or 1) / (env.spec.max_episode_length or math.inf))
        # A wrapper of many tasks holds an env for each, and every copy should get through them all.
        n_tasks = getattr(self.envs, "num_tasks", 1)
        most = n_workers if is_count_given else n_workers * _MOST_ENVS_IN_A_PROCESS // n_tasks
        return max(self._n_processes, min(n_episodes // n_tasks, most))

    def _listed_envs(self) -> list[Any]:
        """The envs and updates that were given. A worker with several envs may have a list."""
        outer = self.envs if isinstance(self.envs, list) else [self.envs]
        return [env for each in outer for env in (each if isinstance(each, list) else [each])]

    def _own_env(self, given: Any) -> Any:
        env = updated_env(None, copy_env(given))
        return self.worker_class._env_to_step(env, self.max_episode_length)

    def _update(self, agent_update: Any, env_update: Any) -> None:
        has_own_agents = isinstance(self.agents, list) or isinstance(agent_update, list)
        if not has_own_agents:
            self.agents, agent_update = updated_agent(self.agents, agent_update), None
        plays_envs_in_turn = isinstance(self.envs, list) and not acts_in_core(self.agents)
        if has_own_agents or plays_envs_in_turn or env_update is not None:
            self._make_workers()
        if self._workers:
            self._update_workers(agent_update if has_own_agents else self.agents, env_update)

    def _make_workers(self) -> None:
        if not self._workers:
            self._workers = list(map(self._factory, range(self.n_workers)))
            self._update_workers(self.agents, self.envs)

    def _update_workers(self, agent_update: Any, env_update: Any) -> None:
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
        return self._counted(batches)

    def _counted(self, batches: list[EpisodeBatch]) -> EpisodeBatch:
        """The separate workers' episodes, which the run's log then counts."""
        batch = EpisodeBatch.concatenate(*batches)
        ends = np.cumsum(batch.lengths)
        returns = np.add.reduceat(batch.rewards, ends - batch.lengths)
        is_whole = not self.takes_fragments
        scores = [Score(float(r), int(n)) for r, n in zip(returns, batch.lengths, strict=True)]
        self.to_core().count_elsewhere(int(ends[-1]), scores if is_whole else [])
        return batch
