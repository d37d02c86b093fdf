"""Reads and checks what a PettingZoo parallel env declares and returns."""

import numbers
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError
from garage_lite.core.teams import AGENT_RETURNS, AGENT_REWARDS, AGENT_TERMINALS, PRESENT, STATE
from garage_lite.envs import chain
from garage_lite.envs.protocol import Info
from garage_lite.envs.scores import IS_SUCCESS, SUCCESS

_RESERVED_NAMES = (PRESENT, STATE, AGENT_REWARDS, AGENT_TERMINALS, AGENT_RETURNS)


def has_several_agents(env: object) -> bool:
    """Whether an env follows a PettingZoo API, where `observation_space` is a method."""
    return chain.is_env(env) and callable(getattr(env, "observation_space", None))


def agents_by_name(env: object) -> dict[str, Hashable]:
    """The env's own id of each agent, in the order in which a Dict sorts their names."""
    if not has_several_agents(env):
        raise ConfigError(f"TeamEnv takes a PettingZoo parallel env, not {env!r}.")
    if hasattr(type(env), "agent_iter"):
        raise ConfigError(
            f"The agents of {env} take turns. To train a team, name the env's parallel_env in "
            "place of its env. For a game between rivals, use garage-lite selfplay."
        )
    if not (agents := list(getattr(env, "possible_agents", ()))):
        raise ConfigError(
            "The env has no possible_agents. List there every agent that can ever take part."
        )
    ids = {str(agent): agent for agent in sorted(agents, key=str)}
    if len(ids) < len(agents) or not ids.keys().isdisjoint(_RESERVED_NAMES):
        raise ConfigError(
            f"The agents {agents} need names that differ as text, and are none of "
            f"{', '.join(_RESERVED_NAMES)}."
        )
    return ids


def agent_spaces(space_of: Any, ids: Mapping[str, Hashable]) -> spaces.Dict:
    try:
        return spaces.Dict({name: space_of(agent) for name, agent in ids.items()})
    except TypeError as error:
        raise ConfigError(str(error)) from None


def find_state_space(env: Any) -> Any:
    """The space of `env.state()`, or None if it has no state. The env must have been reset."""
    # Some envs keep data of their own under this name.
    layers = env, getattr(env, "unwrapped", env)
    if not all(callable(getattr(layer, "state", None)) for layer in layers):
        return None
    try:
        state = env.state()
    except NotImplementedError:
        return None
    if (declared := getattr(env, "state_space", None)) is not None:
        return spaces.from_gym(declared)
    if isinstance(state, Mapping):
        raise ConfigError("The env's state() gives a dict: declare its Dict as state_space.")
    return None if state is None else spaces.Box(-np.inf, np.inf, np.shape(state))


def read_dicts(result: object, method: str, count: int) -> tuple[Any, ...]:
    if not (isinstance(result, tuple | list) and len(result) == count) or not all(
        isinstance(part, Mapping) for part in result
    ):
        parts = "observations, infos"
        if count > 2:
            parts = "observations, rewards, terminations, truncations, infos"
        raise EnvError(
            f"The {method} of a PettingZoo parallel env must return ({parts}), each a dict by "
            f"agent. This one gave {result!r:.80}."
        )
    return tuple(result)


def check_keys(agents: Collection[Hashable], **by_agent: Mapping[Hashable, Any]) -> None:
    """Refuse a reward or a flag that belongs to no agent, and so would have no effect."""
    for kind, values in by_agent.items():
        for key, value in values.items():
            if key not in agents and value:
                raise EnvError(
                    f"The env's {kind} have the key {key!r}, which is none of its possible_agents, "
                    f"{list(agents)}. Give each agent's under that agent's own id."
                )


def team_info(infos: Mapping[Hashable, Any], agents: Collection[Hashable]) -> Info:
    """The infos by the agents' names. The team has succeeded if all agents that tell have."""
    info = {str(key): value for key, value in infos.items()}
    for key in (IS_SUCCESS, SUCCESS):
        told = ((infos.get(agent) or {}).get(key) for agent in agents)
        if flags := [flag for flag in told if isinstance(flag, numbers.Real | np.bool_)]:
            info.setdefault(key, all(flags))
    return info
