"""Sampling in worker processes."""

from garage_lite import sampler as core_sampler
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.envs import GymEnv


class MultiprocessingSampler(Sampler):
    """Has a process for each worker, unless the workers have different envs or agents."""

    def new_core(
        self, env: GymEnv | list[GymEnv], n_envs: int | None = None
    ) -> core_sampler.Sampler:
        if isinstance(env, list) or self._workers:
            return super().new_core(env, n_envs)
        n_workers = min(self.n_workers, n_envs or self.n_workers)
        return self._core_class()(env, n_envs=n_envs, n_workers=n_workers, seed=self._factory._seed)

    @property
    def _n_processes(self) -> int:
        return self.n_workers

    def _core_class(self) -> type[core_sampler.MultiprocessingSampler | core_sampler.RaySampler]:
        return core_sampler.MultiprocessingSampler
