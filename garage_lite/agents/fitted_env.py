"""Joins a task to an agent that was made from its sizes, and so does not know its spaces."""

import warnings
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvSpec, configurable
from garage_lite.envs import GymEnv
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.wrappers.base import Wrapper

# A run's snapshot names the class, so that the run can be scored without unpickling anything.
__all__ = ["FittedEnv"]


@configurable
class FittedEnv(Wrapper):
    """Shows the spaces of `agent_spec`, which are as large as the env's when flattened."""

    agent_spec: EnvSpec

    def _set_up(self) -> None:
        self._own_observations, self._own_actions = self.observation_space, self.action_space
        self.observation_space = self.agent_spec.observation_space
        self.action_space = self.agent_spec.action_space

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Any, Info]:
        observation, info = self._reset_inner(seed, options)
        return self._for_agent(observation), info

    def _step(self, action: Any) -> StepValues:
        action = self._own_actions.unflatten(self.action_space.flatten(action))
        observation, *rest = self._step_inner(self._own_actions.clip(action))
        return self._for_agent(observation), *rest  # type: ignore[return-value]

    def _for_agent(self, observation: Any) -> Any:
        return self.observation_space.unflatten(self._own_observations.flatten(observation))


def fitted(env: GymEnv, agent: Any) -> GymEnv:
    """The env in the agent's spaces, or as it is if that is needless or impossible."""
    built = getattr(agent, "env_spec", None)
    if not isinstance(built, EnvSpec) or not _can_convert(built, env.spec):
        return env
    ours, theirs = built.action_space, env.action_space
    if ours == theirs and built.observation_space.shape == env.observation_space.shape:
        return env
    if isinstance(ours, spaces.Box) and not np.array_equal(_bounds(ours), _bounds(theirs)):
        warnings.warn(
            f"The agent acts in {ours}, but the task takes {theirs}. Make the agent from "
            "task.spec, or give it action_min and action_max.",
            stacklevel=2,
        )
    return GymEnv(FittedEnv(env, agent_spec=built))


def _can_convert(built: EnvSpec, actual: EnvSpec) -> bool:
    ours, theirs = built.action_space, actual.action_space
    return (
        isinstance(built.observation_space, spaces.Box)
        and built.observation_space.flat_dim == actual.observation_space.flat_dim
        and ours.flat_dim == theirs.flat_dim
        and any(
            isinstance(ours, kind) and isinstance(theirs, kind)
            for kind in (spaces.Box, spaces.Discrete)
        )
    )


def _bounds(box: Any) -> np.ndarray:
    return np.array([box.low.ravel(), box.high.ravel()], np.float32)
