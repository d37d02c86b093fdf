"""A worker: an agent, and the envs in which it acts."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from garage_lite import sampler as core_sampler
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._subclasses import first_overridden
from garage_lite.compat._types import Agent, AgentUpdate
from garage_lite.compat.sampler._translation import as_core_env, updated_agent
from garage_lite.compat.sampler.env_update import EnvUpdates, updated_env
from garage_lite.core import ConfigError, new_generator
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import Env
from garage_lite.core.seeding import draw_seed
from garage_lite.envs import GymEnv, copy_env

#: The methods of garage's sampling loop. A user's override of one would be skipped here.
_METHODS_NEVER_CALLED = ("start_episode", "step_episode", "collect_episode", "rollout")


class Worker(abc.ABC):
    """Collects episodes in this process, with a `LocalSampler` of the core.

    Attributes:
        argument_names: The keys that a sampler's `worker_args` may have for this class.
    """

    argument_names: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, *, seed: int | None, max_episode_length: float | None, worker_number: int
    ) -> None:
        self.agent: Any = None
        self._envs: list[Any] = [None]
        self._max_episode_length = max_episode_length
        self._rng = (
            new_generator() if seed is None else np.random.default_rng([seed, worker_number])
        )
        self._core: core_sampler.LocalSampler | None = None

    @property
    def env(self) -> Any:
        return self._envs[0]

    def update_agent(self, agent_update: AgentUpdate) -> None:
        """Take another agent, or new parameters for this one."""
        self.agent = updated_agent(self.agent, agent_update)

    def update_env(self, env_update: EnvUpdates) -> None:
        """Take an env or an `EnvUpdate`, or a list with one for each of the worker's envs."""
        if env_update is None:
            return
        if isinstance(env_update, list):
            updates = env_update
        else:
            updates = [env_update, *(copy_env(env_update) for _ in self._envs[1:])]
        if len(updates) != len(self._envs):
            raise ConfigError(
                f"This worker has {len(self._envs)} envs, but the list has {len(updates)}. Give "
                "it one env, or one for each."
            )
        self._envs = list(map(updated_env, self._envs, updates))
        self._core = None

    @abc.abstractmethod
    def rollout(self) -> EpisodeBatch: ...

    def shutdown(self) -> None:
        for env in filter(None, self._envs):
            env.close()

    @classmethod
    def _env_to_step(cls, env: Env, max_episode_length: float | None) -> GymEnv:
        """The env that a core sampler steps for this class of worker. A subclass may wrap it."""
        return as_core_env(env, max_episode_length)

    @classmethod
    def _postprocess(cls, episodes: EpisodeBatch, agent: Agent) -> EpisodeBatch:
        """Convert the episodes of `_env_to_step` to those that garage's worker would return."""
        del agent  # Only a subclass needs it.
        return episodes

    def _sampler(self) -> core_sampler.LocalSampler:
        if self.agent is None or self.env is None:
            raise ConfigError("This worker has nothing to do: call update_agent and update_env.")
        if self._core is None:
            envs = [self._env_to_step(env, self._max_episode_length) for env in self._envs]
            self._core = core_sampler.LocalSampler(envs, seed=draw_seed(self._rng))
        self._core.take_scores()  # Discard them, or they would pile up.
        return self._core


def check_worker_class(cls: type) -> None:
    """Refuse a class with a loop of its own, since the core's samplers would skip that loop."""
    if not (isinstance(cls, type) and issubclass(cls, Worker)):
        raise ConfigError(f"worker_class must be one of garage's workers, not {cls!r}.")
    if method := first_overridden(cls, _METHODS_NEVER_CALLED):
        raise ConfigError(
            f"The worker_class {cls.__name__} has its own {method}, which no sampler here "
            "would call. Move that code into a Wrapper of the env, or into the policy."
        )


def check_worker_args(cls: type[Worker], worker_args: Mapping[str, object]) -> None:
    for name in worker_args:
        if name not in cls.argument_names:
            kind = f"entry of worker_args for {cls.__name__}"
            raise ConfigError(unknown_name(kind, name, cls.argument_names))
