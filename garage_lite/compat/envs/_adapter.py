"""What garage's envs share: each holds one of the core's adapters, which does the stepping."""

import math
from typing import Any, TypeAlias

from garage_lite import core, envs
from garage_lite.compat._environment import Environment, EnvSpec, EnvStep, StepType
from garage_lite.envs import chain, protocol
from garage_lite.envs.protocol import Info, StepValues

#: A number of steps, or None or `math.inf` for no limit. The core's adapters take all three.
Limit: TypeAlias = Any


class TimeoutFirst(envs.GymEnv):
    """An episode that reaches the time limit has timed out, even if the env says it is done."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._limit = min(self._limit, chain.time_limit(self.env) or math.inf)

    @property
    def is_at_first_step(self) -> bool:
        return self._elapsed == 1

    def step_values(self, action: Any) -> StepValues:
        values = super().step_values(action)
        if values[2] and self._elapsed >= self._limit:
            return values[0], values[1], False, True, values[4]
        return values


class Adapted:
    """The members of an env that do not depend on what its `step` and `reset` return."""

    _holds_an_adapter = True  # So the core does not count it among an env's wrappers.

    def __init__(self, adapter: TimeoutFirst) -> None:
        # Under this name the core finds the layers below, and with them a simulator to save.
        self._env = adapter
        self._spec = EnvSpec.from_core(adapter.spec)
        self._next_seed: int | None = None

    @property
    def spec(self) -> EnvSpec:
        return self._spec

    @property
    def observation_space(self) -> Any:
        return self._spec.observation_space

    @property
    def action_space(self) -> Any:
        return self._spec.action_space

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seed the next reset. Samplers seed an env this way, since `reset` takes no seed."""
        self._next_seed = seed
        return [seed]

    def close(self) -> None:
        self._env.close()

    def _reset_adapter(self, options: Info | None = None) -> tuple[Any, Info]:
        seed, self._next_seed = self._next_seed, None
        return self._env.reset(seed=seed, options=options)


class AdaptedEnvironment(Adapted, Environment):
    """Gives the adapter's steps as garage's `EnvStep`s."""

    def reset(self) -> tuple[Any, Info]:
        return self._reset_adapter()

    def step(self, action: Any) -> EnvStep:
        observation, reward, terminal, timeout, info = self._env.step_values(action)
        if terminal or timeout:
            step_type = StepType.TERMINAL if terminal else StepType.TIMEOUT
        else:
            step_type = StepType.FIRST if self._env.is_at_first_step else StepType.MID
        return EnvStep(self._spec, action, reward, observation, info, step_type)


def as_four_values(step: core.EnvStep) -> tuple[Any, float, bool, Info]:
    """A step as old gym gave it."""
    return protocol.to_four_values(protocol.read_step(step)[1])
