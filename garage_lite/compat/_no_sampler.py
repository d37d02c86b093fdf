"""A placeholder sampler for algorithms that step no env. The core's runner always needs one."""

from collections.abc import Sequence
from typing import NoReturn

from garage_lite.core import ConfigError, EnvSpec, State, configurable
from garage_lite.sampler import Sampler
from garage_lite.spaces import Discrete


@configurable
class NoSampler(Sampler):
    """Collects nothing. In place of an env, it takes the policy's spec, or None."""

    @property
    def spec(self) -> EnvSpec:
        return self.env if isinstance(self.env, EnvSpec) else EnvSpec(Discrete(1), Discrete(1))

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return ()

    def close(self) -> None:
        """There is nothing to close."""

    def obtain_steps(self, *_: object, **__: object) -> NoReturn:
        self._collect()

    def obtain_episodes(self, *_: object, **__: object) -> NoReturn:
        self._collect()

    def _collect(self, *_: object) -> NoReturn:
        raise ConfigError("This algorithm has no sampler: pass it one as sampler=.")

    def _get_worker_states(self) -> list[State]:
        return []

    def _set_worker_states(self, _: Sequence[State]) -> None:
        """There are no workers to restore."""
