"""Sampling in this process."""

from collections.abc import Sequence
from typing import Any

from garage_lite.core import EnvSpec, Score, State, configurable
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.env_group import EnvList
from garage_lite.sampler.env_source import is_recipe, make_group
from garage_lite.sampler.sampler import Sampler
from garage_lite.sampler.worker import Worker


@configurable
class LocalSampler(Sampler):
    """Steps its envs in this process: the given one and copies of it, or any Gymnasium vector env."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._worker = Worker(make_group(self.env, self.n_envs), self.seed or 0)
        self.n_envs = self._worker.group.n_envs

    @property
    def spec(self) -> EnvSpec:
        return self._worker.group.spec

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return (self._worker.group.n_envs,)

    def close(self) -> None:
        group = self._worker.group
        if is_recipe(self.env):
            group.close()
        elif isinstance(group, EnvList):
            for env in group.envs[1:]:
                env.close()

    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, Any]]
    ) -> list[tuple[Any, list[Score]]]:
        return [getattr(self._worker, method)(actor, **requests[0])]

    def _get_worker_states(self) -> list[State]:
        return [self._worker.get_state()]

    def _set_worker_states(self, states: Sequence[State]) -> None:
        self._worker.set_state(states[0])
