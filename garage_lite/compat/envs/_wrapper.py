"""The base of the wrappers that take either a gym env, as until 2020, or an `Environment`."""

from typing import Any

from garage_lite import envs
from garage_lite.compat._environment import Environment, EnvSpec, EnvStep, Wrapper
from garage_lite.compat.envs._adapter import as_four_values
from garage_lite.compat.envs.gym_env import GymEnv
from garage_lite.core.protocols import Action, EnvSource, Observation, SpaceLike


class EitherStyleWrapper(Wrapper):
    """A wrapper whose `reset` and `step` return what those of the wrapped env would.

    Around an `Environment`, `step` returns an `EnvStep`. Around a gym env, it returns old gym's
    four values. A subclass overrides `_observe` and `_step`, and sees an `Environment` in both
    cases.
    """

    def __init__(self, env: EnvSource) -> None:
        self._is_gym_style = is_gym_style(env)
        super().__init__(as_environment(env))
        self._spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec:
        return self._spec or self._env.spec

    @property
    def observation_space(self) -> Any:
        return (self._spec or self._env).observation_space

    def reset(self) -> Any:
        observation, info = self._env.reset()
        observation = self._observe(observation)
        return observation if self._is_gym_style else (observation, info)

    def step(self, action: Action) -> Any:
        step = self._step(action)
        return as_four_values(step) if self._is_gym_style else step

    def _set_observation_space(self, space: SpaceLike) -> None:
        self._spec = EnvSpec(space, self._env.action_space, self._env.spec.max_episode_length)

    def _observe(self, observation: Observation) -> Observation:
        """The wrapper's observation, given the inner env's."""
        return observation

    def _step(self, action: Action) -> EnvStep:
        return self._env.step(action)


def is_gym_style(env: EnvSource) -> bool:
    """Whether the env's `step` returns a tuple, and not an `EnvStep`."""
    if isinstance(env, Environment):
        return vars(env).get("_is_gym_style", False)
    return not isinstance(env, envs.GymEnv | str)


def as_environment(env: EnvSource) -> Environment:
    """The env itself if its `step` returns an `EnvStep`, and otherwise a `GymEnv` around it."""
    return env if isinstance(env, Environment) and not is_gym_style(env) else GymEnv(env)
