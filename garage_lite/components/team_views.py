"""What a network of one agent sees of its team's observations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.components.named_inputs import as_dict, space_with
from garage_lite.core import Backend, ConfigError, EnvSpec, tree
from garage_lite.core.teams import PRESENT, STATE, Team
from garage_lite.core.tree import Tree

#: The key of the one-hot vector that tells a shared network which agent it serves.
AGENT_ID = "agent_id"
#: The key under which a central critic sees the env's state, or else all observations.
WHOLE_TEAM = "whole_team"


class View(NamedTuple):
    """What a network sees beside its agent's own observation."""

    agent_id: bool = False
    whole_team: bool = False

    @classmethod
    def of(cls, team: Team, agent: str, network_space: spaces.Space) -> "View":
        """Infer the view from the observation space that a network was built for."""
        own = team.spec_of(agent).observation_space
        parts = network_space.spaces.keys() if isinstance(network_space, spaces.Dict) else set()
        added = parts - own.spaces.keys() if isinstance(own, spaces.Dict) else parts
        view = cls(AGENT_ID in added, WHOLE_TEAM in added)
        wanted = view.spec(team, agent).observation_space
        if network_space != wanted:
            raise ConfigError(
                f"The network of {agent} was built for the observations {network_space}, but gets "
                f"{wanted}. Build it from agent_spec(env_spec, {agent!r})."
            )
        return view

    def spec(self, team: Team, agent: str) -> EnvSpec:
        """The spec of a network that serves this agent with this view."""
        own = team.spec_of(agent)
        space, whole = own.observation_space, team.spec.observation_space
        if self.agent_id:
            space = space_with(space, AGENT_ID, whole[PRESENT])
        if self.whole_team:
            central = spaces.Dict({key: whole[key] for key in _central_keys(team)})
            space = space_with(space, WHOLE_TEAM, central)
        return EnvSpec(space, own.action_space, own.max_episode_length)

    def inputs(
        self, b: Backend, team: Team, agents: Sequence[str], observations: Tree, axis: int = 0
    ) -> Tree:
        """What each of the agents sees in the team's batch, concatenated along `axis`."""
        each = [self._inputs_of(b, team, agent, observations) for agent in agents]
        if len(each) == 1:
            return each[0]
        return tree.map_leaves(lambda *parts: b.concat(parts, axis), *each)

    def _inputs_of(self, b: Backend, team: Team, agent: str, observations: Tree) -> Tree:
        added = {}
        if self.agent_id:
            one_hot = np.arange(len(team.agents)) == team.position(agent)
            zeros = b.zeros_like(b.to_float(observations[PRESENT]))
            added[AGENT_ID] = zeros + b.tensor(np.float32(one_hot))
        if self.whole_team:
            added[WHOLE_TEAM] = {key: observations[key] for key in _central_keys(team)}
        if not added:
            return observations[agent]
        return {**as_dict(team.spec.observation_space[agent], observations[agent]), **added}


def agent_spec(
    env_spec: EnvSpec, agent: object, *, sees_agent_id: bool = False, sees_whole_team: bool = False
) -> EnvSpec:
    """The spec to build one agent's network from, given that of its team's env.

    Args:
        sees_agent_id: Add a one-hot vector, so that agents with one network can act differently.
        sees_whole_team: For a central critic: add the env's state, or else all observations.
    """
    return View(sees_agent_id, sees_whole_team).spec(Team(env_spec), str(agent))


def _central_keys(team: Team) -> tuple[str, ...]:
    return (PRESENT, STATE) if team.has_state else (PRESENT, *team.agents)
