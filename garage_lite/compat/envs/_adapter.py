"""What garage's envs share: each holds one of the core's adapters, which does the stepping."""

import math

from garage_lite import core, envs, spaces
from garage_lite.compat._environment import Environment, EnvSpec, EnvStep, StepType
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.settings import Count, check
from garage_lite.envs import chain, protocol
from garage_lite.envs.protocol import Info, StepValues


def whole_limit(max_episode_length: float | None) -> int | None:
    """Convert garage's time limit to the core's, which is None where garage's is infinite."""
    if max_episode_length == math.inf:
        return None
    return check("max_episode_length", max_episode_length, Count | None)


class TimeoutFirst(envs.GymEnv):
    """The core's adapter with garage's rule: a step at the time limit is never terminal."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._limit = min(self._limit, chain.time_limit(self.env) or math.inf)

    @property
    def is_at_first_step(self) -> bool:
        return self._elapsed == 1

    def step_values(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = super().step_values(action)
        if terminal and self._elapsed >= self._limit:
            return observation, reward, False, True, info
        return observation, reward, terminal, timeout, info


@chain.HoldsAdapter.register  # So that it is not listed as one of an env's wrappers.
class Adapted:
    """An env that holds an adapter. Subclasses add garage's or gym's `step` and `reset`."""

    def __init__(self, adapter: TimeoutFirst) -> None:
        # The core follows attributes named `_env` to find the simulator that it must save.
        self._env = adapter
        self._spec = EnvSpec.from_core(adapter.spec)
        self._next_seed: int | None = None

    @property
    def spec(self) -> EnvSpec:
        return self._spec

    @property
    def observation_space(self) -> spaces.Space:
        return self._spec.observation_space

    @property
    def action_space(self) -> spaces.Space:
        return self._spec.action_space

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seed the next reset. Samplers seed an env this way, since `reset` takes no seed."""
        self._next_seed = seed
        return [seed]

    def close(self) -> None:
        self._env.close()

    def _reset_adapter(self, options: Info | None = None) -> tuple[Observation, Info]:
        seed = self._next_seed
        self._next_seed = None
        return self._env.reset(seed=seed, options=options)


class AdaptedEnvironment(Adapted, Environment):
    """Gives the adapter's steps as garage's `EnvStep`s."""

    def reset(self) -> tuple[Observation, Info]:
        return self._reset_adapter()

    def step(self, action: Action) -> EnvStep:
        observation, reward, terminal, timeout, info = self._env.step_values(action)
        if terminal:
            step_type = StepType.TERMINAL
        elif timeout:
            step_type = StepType.TIMEOUT
        else:
            step_type = StepType.FIRST if self._env.is_at_first_step else StepType.MID
        return EnvStep(self._spec, action, reward, observation, info, step_type)


def as_four_values(step: core.EnvStep) -> tuple[Observation, float, bool, Info]:
    """The step as old gym's (observation, reward, done, info)."""
    return protocol.to_four_values(protocol.read_step(step)[1])
