"""Lets a sampler act through an agent."""

from typing import Any

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.env_spec import same_observation_shapes


class AgentPolicy:
    """Works with any object that has `act(obs)`."""

    def __init__(self, agent: Any, spec: EnvSpec, n_envs: int) -> None:
        if not hasattr(agent, "act"):
            raise ConfigError(f"An agent needs the method act(obs), which {agent!r} lacks.")
        self._agent, self._n_envs = agent, n_envs
        if (n_workers := getattr(agent, "num_workers", n_envs)) != n_envs:
            raise ConfigError(
                f"There are {n_envs} envs, but the agent has num_workers={n_workers}. "
                f"Make it with num_workers={n_envs}."
            )
        if isinstance(built := getattr(agent, "env_spec", None), EnvSpec):
            _check_fit(built, spec)

    def get_actions(self, observations: Any) -> tuple[Any, dict[str, Any]]:
        if self._n_envs == 1:
            return [self._agent.act(observations[0])], {}
        return self._agent.act(observations), {}

    def reset(self, do_resets: Any) -> None:
        if hasattr(self._agent, "num_workers") and hasattr(self._agent, "reset"):
            self._agent.reset(do_resets)


def _check_fit(built: EnvSpec, actual: EnvSpec) -> None:
    """Bounds may differ, since an agent that is made from sizes does not know them."""

    ours, theirs = built.action_space, actual.action_space
    are_boxes = isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box)
    same_actions = ours.shape == theirs.shape if are_boxes else ours == theirs
    if not (same_actions and same_observation_shapes(built, actual)):
        is_discrete = isinstance(theirs, spaces.Discrete)
        is_other_kind = isinstance(ours, spaces.Discrete) != is_discrete
        hint = f", or from its sizes with is_discrete={is_discrete}" * is_other_kind
        raise ConfigError(
            f"The agent was made for {built}, but the env is {actual}. Make it from the env's "
            f"spec{hint}."
        )
