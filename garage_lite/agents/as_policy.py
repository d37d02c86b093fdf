"""Lets a sampler act through an agent, and reads the optional members of a user's own agent."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeGuard

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.env_spec import same_observation_shapes
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.experiment.result_types import SomePolicy


class Acts(Protocol):
    """An `Agent`, or any object of a user's own that has `act(obs)`."""

    def act(self, obs: Observation, /) -> Action: ...


class ActsAndLearns(Acts, Protocol):
    """An `Agent`, or any object of a user's own that has `act` and `step`."""

    def step(
        self,
        obs: Observation,
        action: Action,
        reward: Any,
        next_obs: Observation,
        done: Any,
        truncated: Any,
        /,
    ) -> object:
        """`reward`, `done` and `truncated` are single values, or arrays with one for each env."""


class AgentPolicy:
    """Gives an agent the methods of a policy. It refuses an agent that does not fit the envs."""

    def __init__(self, agent: object, spec: EnvSpec, n_envs: int) -> None:
        if not _has_act(agent):
            raise ConfigError(f"An agent needs the method act(obs), which {agent!r} lacks.")
        self._agent = agent
        self._n_envs = n_envs
        n_workers = getattr(agent, "num_workers", n_envs)
        if n_workers != n_envs:
            raise ConfigError(
                f"There are {n_envs} envs, but the agent has num_workers={n_workers}. "
                f"Make it with num_workers={n_envs}."
            )
        if (built := spec_of(agent)) is not None:
            _check_fit(built, spec)

    def get_actions(self, observations: Sequence[Observation]) -> tuple[Sequence[Action], Info]:
        if self._n_envs == 1:
            return [self._agent.act(observations[0])], {}
        return self._agent.act(observations), {}

    def reset(self, do_resets: np.ndarray | None) -> None:
        # Without `num_workers`, a user's `reset` may well take no flag for each env.
        if hasattr(self._agent, "num_workers") and hasattr(self._agent, "reset"):
            self._agent.reset(do_resets)


def spec_of(agent: object) -> EnvSpec | None:
    """The spec that an agent was built for. A user's own agent need not have one."""
    spec = getattr(agent, "env_spec", None)
    return spec if isinstance(spec, EnvSpec) else None


def policy_of(agent: Any) -> SomePolicy:
    """What a run's policy file holds: the agent's `policy` if it has one, or else the agent."""
    policy = getattr(agent, "policy", None)
    return agent if policy is None else policy


def metrics_of(agent: object) -> dict[str, float]:
    """An agent's columns in a run's log. A user's own agent need not have any."""
    columns = {}
    if hasattr(agent, "gradient_steps_taken"):
        columns["GradientSteps"] = agent.gradient_steps_taken
    return {**columns, **getattr(agent, "metrics", {})}


def same_action_shapes(first: spaces.Space, second: spaces.Space) -> bool:
    """Whether two action spaces are equal, apart from the bounds of boxes."""
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box):
        return first.shape == second.shape
    return first == second


def _has_act(agent: object) -> TypeGuard[Acts]:
    return hasattr(agent, "act")


def _check_fit(built: EnvSpec, actual: EnvSpec) -> None:
    """Bounds may differ, since an agent that is made from sizes does not know them."""
    same_actions = same_action_shapes(built.action_space, actual.action_space)
    if same_actions and same_observation_shapes(built, actual):
        return
    advice = "Make it from the env's spec"
    is_discrete = isinstance(actual.action_space, spaces.Discrete)
    if isinstance(built.action_space, spaces.Discrete) != is_discrete:
        advice += f", or from its sizes with is_discrete={is_discrete}"
    raise ConfigError(f"The agent was made for {built}, but the env is {actual}. {advice}.")
