"""The base of the wrappers that garage applied to gym envs until 2020, and later to its own."""

from typing import Any

from garage_lite import envs
from garage_lite.compat._environment import Environment, EnvSpec, EnvStep, Wrapper
from garage_lite.compat.envs._adapter import as_four_values
from garage_lite.compat.envs.gym_env import GymEnv


class EitherStyleWrapper(Wrapper):
    """Around an `Environment` it is one. Around a gym env it speaks as old gym did.

    A subclass overrides `_observe` and `_step`, and sees an `Environment` in both cases.
    """

    def __init__(self, env: Any) -> None:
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

    def step(self, action: Any) -> Any:
        step = self._step(action)
        return as_four_values(step) if self._is_gym_style else step

    def _set_observation_space(self, space: Any) -> None:
        self._spec = EnvSpec(space, self._env.action_space, self._env.spec.max_episode_length)

    def _observe(self, observation: Any) -> Any:
        """The wrapper's observation, given the inner env's."""
        return observation

    def _step(self, action: Any) -> EnvStep:
        return self._env.step(action)


def is_gym_style(env: Any) -> bool:
    """Whether its `step` gives a tuple, and no `EnvStep`."""
    if isinstance(env, Environment):
        return vars(env).get("_is_gym_style", False)
    return not isinstance(env, envs.GymEnv | str)


def as_environment(env: Any) -> Environment:
    return env if isinstance(env, Environment) and not is_gym_style(env) else GymEnv(env)
