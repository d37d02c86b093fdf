"""The sampler of a run that steps no env, since the core's runner always has one."""

from collections.abc import Sequence
from typing import Any, NoReturn

from garage_lite.core import ConfigError, EnvSpec, State, configurable
from garage_lite.sampler import Sampler
from garage_lite.spaces import Discrete


@configurable
class NoSampler(Sampler):
    """Its `env` is the spec that the run's policy was built for, or None."""

    @property
    def spec(self) -> EnvSpec:
        return self.env if isinstance(self.env, EnvSpec) else EnvSpec(Discrete(1), Discrete(1))

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return ()

    def close(self) -> None:
        """It holds nothing."""

    def _collect(self, *_: Any) -> NoReturn:
        raise ConfigError("This algorithm has no sampler: pass it one as sampler=.")

    def _get_worker_states(self) -> list[State]:
        return []

    def _set_worker_states(self, _: Sequence[State]) -> None:
        """It has no workers."""
