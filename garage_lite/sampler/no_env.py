"""The sampler of a run that has no env."""

from collections.abc import Sequence
from typing import Any, NoReturn

from garage_lite.core import ConfigError, EnvSpec, State, configurable
from garage_lite.sampler.actors import Actor
from garage_lite.sampler.choice import SamplerChoice, make_sampler
from garage_lite.sampler.sampler import Sampler


@configurable
class NoEnvSampler(Sampler):
    """The sampler of a run that learns from a dataset alone. Its `env` is None."""

    env_spec: EnvSpec

    @property
    def spec(self) -> EnvSpec:
        return self.env_spec

    @property
    def envs_per_worker(self) -> Sequence[int]:
        return (1,)

    def close(self) -> None:
        """There is nothing to release."""

    def _collect(
        self, method: str, actor: Actor, requests: Sequence[dict[str, object]]
    ) -> NoReturn:
        raise ConfigError("This run has no env to step: pass one to runner.setup.")

    def _get_worker_states(self) -> list[State]:
        return []

    def _set_worker_states(self, states: Sequence[State]) -> None:
        """It has no workers."""


def idle_sampler(
    spec: EnvSpec, env: Any, sampler: SamplerChoice, *, n_envs: int | None, n_workers: int | None
) -> Sampler:
    """The sampler of a run that takes no env steps. Evaluations copy its env, if it has one."""
    if sampler not in (None, "local") or n_workers is not None:
        name = "sampler" if n_workers is None else "n_workers"
        raise ConfigError(f"{name} would have no effect, as no env is stepped: leave it out.")
    made = NoEnvSampler(None, env_spec=spec, n_envs=1)
    idle = made if env is None else make_sampler(None, env, n_envs=None, n_workers=None)
    if n_envs not in (None, idle.n_envs):  # A vector env brings its own number.
        idle.close()
        raise ConfigError("n_envs would have no effect, as no env is stepped: leave it out.")
    return idle
