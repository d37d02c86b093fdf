"""Adapts an env to an agent that was made from the env's sizes, and so has other spaces."""

import warnings

import numpy as np

from garage_lite import spaces
from garage_lite.agents.as_policy import spec_of
from garage_lite.core import EnvSpec, configurable
from garage_lite.core.protocols import Action, Observation
from garage_lite.envs import GymEnv
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.wrappers.base import Wrapper

# A run's snapshot names the class, so that the run can be scored without unpickling anything.
__all__ = ["FittedEnv"]


@configurable
class FittedEnv(Wrapper):
    """Gives an env the spaces of `agent_spec`, which must have the same sizes when flattened."""

    agent_spec: EnvSpec

    def _set_up(self) -> None:
        self._own_observations, self._own_actions = self.observation_space, self.action_space
        self.observation_space = self.agent_spec.observation_space
        self.action_space = self.agent_spec.action_space

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        observation, info = self._reset_inner(seed, options)
        return self._for_agent(observation), info

    def _step(self, action: Action) -> StepValues:
        action = self._own_actions.unflatten(self.action_space.flatten(action))
        action = self._own_actions.clip(action)
        observation, reward, terminal, timeout, info = self._step_inner(action)
        return self._for_agent(observation), reward, terminal, timeout, info

    def _for_agent(self, observation: Observation) -> Observation:
        return self.observation_space.unflatten(self._own_observations.flatten(observation))


def fit_to_agent(env: GymEnv, agent: object) -> GymEnv:
    """The env with the agent's spaces, or unchanged if they match or cannot be converted."""
    built = spec_of(agent)
    if built is None or not _can_convert(built, env.spec):
        return env
    agent_actions, env_actions = built.action_space, env.action_space
    same_shape = built.observation_space.shape == env.observation_space.shape
    if agent_actions == env_actions and same_shape:
        return env
    if _bounds_differ(agent_actions, env_actions):
        warnings.warn(
            f"The agent acts in {agent_actions}, but the task takes {env_actions}. Make the agent "
            "from task.spec, or give it action_min and action_max.",
            stacklevel=2,
        )
    return GymEnv(FittedEnv(env, agent_spec=built))


def _can_convert(built: EnvSpec, actual: EnvSpec) -> bool:
    agent_actions, env_actions = built.action_space, actual.action_space
    return (
        isinstance(built.observation_space, spaces.Box)
        and built.observation_space.flat_dim == actual.observation_space.flat_dim
        and agent_actions.flat_dim == env_actions.flat_dim
        and any(
            isinstance(agent_actions, kind) and isinstance(env_actions, kind)
            for kind in (spaces.Box, spaces.Discrete)
        )
    )


def _bounds_differ(first: spaces.Space, second: spaces.Space) -> bool:
    if not (isinstance(first, spaces.Box) and isinstance(second, spaces.Box)):
        return False
    return not np.array_equal(_bounds(first), _bounds(second))


def _bounds(box: spaces.Box) -> np.ndarray:
    return np.array([box.low.ravel(), box.high.ravel()], np.float32)
