"""A team's central Q-functions, which value each agent's action given those of the others."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.components.q_functions import ContinuousQFunction
from garage_lite.components.team_views import View
from garage_lite.components.teams import Group, GroupInputs, TeamNetworks
from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor, configurable
from garage_lite.core.action_masks import MASKABLE, MASKABLE_NAMES, choice_spans
from garage_lite.core.teams import PRESENT, Team
from garage_lite.core.tree import Tree


class CriticInputs(NamedTuple):
    """The inputs of an agent's critic, apart from that agent's own action.

    Attributes:
        others: The team's `action_rows`, with zeros for this agent and for those that are absent.
        present: 1 where this agent acts, and otherwise 0.
    """

    observations: Tree
    others: Tensor
    present: Tensor


@configurable
class TeamQFunction(TeamNetworks):
    """A continuous Q-function for each agent, built from `critic_spec(env_spec, agent)`.

    An agent that is absent has the value 0, and no critic sees its action.
    """

    _member_kind: ClassVar[type] = ContinuousQFunction

    def forward(self, observations: Tree, actions: Tree) -> Tensor | dict[str, Tensor]:
        """For a team's batch, a dict with each agent's values, of shape (n, 1).

        For `GroupInputs` and the actions of that group's agents, one such tensor.
        """
        if isinstance(observations, GroupInputs):
            return self._values(observations.group, observations.for_critic, actions)
        observations = self.backend.tensors(observations)
        rows = self.action_rows(actions)
        return {
            agent: self._values(number, self.inputs_for(agent, observations, rows), actions[agent])
            for number, group in enumerate(self.groups)
            for agent in group.agents
        }

    def action_rows(self, actions: Mapping[str, Tensor]) -> Tensor:
        """All agents' actions side by side: a Box's from -1 to 1, and categories one-hot."""
        b, space = self.backend, self.env_spec.action_space
        return b.concat([_as_rows(b, space[agent], actions[agent]) for agent in self.team.agents])

    def inputs_for(self, agent: str, observations: Tree, action_rows: Tensor) -> CriticInputs:
        """One agent's `CriticInputs`, from tensors of the team's observations and actions."""
        b, team = self.backend, self.team
        place = team.position(agent)
        view = next(group.view for group in self.groups if agent in group.agents)
        widths = [space.flat_dim for space in self.env_spec.action_space.spaces.values()]
        owners = np.repeat(np.arange(len(widths)), widths)
        present = b.to_float(observations[PRESENT])
        is_seen = b.take(present, b.tensor(owners), 1) * b.tensor(np.float32(owners != place))
        seen = view.inputs(b, team, [agent], observations)
        return CriticInputs(seen, action_rows * is_seen, present[:, place])

    def _values(self, group: int, inputs: CriticInputs | None, actions: Tensor) -> Tensor:
        if inputs is None:
            raise ConfigError(
                "These observations lack the other agents' actions. A team's next observations "
                "come with them only while the critics are updated, as in targets(batch)."
            )
        b, space = self.backend, self.env_spec.action_space[self.groups[group].agents[0]]
        rows = b.concat([_as_rows(b, space, actions), inputs.others])
        return self.networks[group](inputs.observations, rows) * inputs.present[:, None]

    def _group_of(self, team: Team, agents: list[str]) -> Group:
        group = super()._group_of(team, agents)
        built_for = self.members[agents[0]].env_spec
        for agent in agents:
            wanted = with_team_actions(team, team.spec_of(agent)).action_space
            if not group.view.whole_team or built_for.action_space != wanted:
                raise ConfigError(
                    f"The Q-function of {agent} must see the whole team and all its actions. "
                    f"Build it from critic_spec(env_spec, {agent!r})."
                )
        return group


def critic_spec(env_spec: EnvSpec, agent: object, *, sees_agent_id: bool = False) -> EnvSpec:
    """The spec from which to build one agent's central Q-function, given the team's spec.

    Its observations are those of `agent_spec` with `sees_whole_team`. Its action is one vector: the
    agent's own action, followed by the actions of all agents, with zeros in place of its own.
    """
    team = Team(env_spec)
    return with_team_actions(team, View(sees_agent_id, whole_team=True).spec(team, str(agent)))


def with_team_actions(team: Team, own: EnvSpec) -> EnvSpec:
    """An agent's spec, with the vector of all actions that its critic takes as the action."""
    check_actions(team)
    size = own.action_space.flat_dim + team.spec.action_space.flat_dim
    return EnvSpec(own.observation_space, spaces.Box(-1.0, 1.0, (size,)), own.max_episode_length)


def check_actions(team: Team) -> None:
    """Refuse action spaces that a team's Q-functions cannot take."""
    for agent, space in team.spec.action_space.spaces.items():
        is_bounded = isinstance(space, spaces.Box) and space.is_bounded()
        if not (is_bounded or isinstance(space, MASKABLE)):
            raise ConfigError(
                f"MADDPG needs bounded Box, {MASKABLE_NAMES} actions, but {agent} has {space}. "
                "Use mappo or ippo."
            )


def _as_rows(b: Backend, space: spaces.Space, actions: Tensor) -> Tensor:
    """One agent's actions as float rows: a Box's from -1 to 1, and categories one-hot.

    Categories that come as floats are taken to be one-hot already. They may carry a gradient.
    """
    actions = b.tensor(actions)
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
        centre, radius = low / 2 + high / 2, np.where(low < high, high / 2 - low / 2, 1.0)
        rows = b.reshape(b.to_float(actions), (-1, space.flat_dim))
        return (rows - b.tensor(np.float32(centre))) / b.tensor(np.float32(radius))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return b.reshape(b.to_float(actions), (-1, space.flat_dim))
    if b.is_float(actions):
        return actions
    sizes = [high - low for low, high in choice_spans(space)]
    columns = b.reshape(b.to_int(actions), (-1, len(sizes)))
    entries = enumerate(zip(sizes, np.ravel(space.start).tolist(), strict=True))
    return b.concat([b.one_hot(columns[:, i] - start, size) for i, (size, start) in entries])
