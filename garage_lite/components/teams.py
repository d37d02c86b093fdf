"""A team's policy and its baseline, which hold a network for each agent."""

import types
from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.components.answers import has_own_method
from garage_lite.components.baselines import ValueNetwork
from garage_lite.components.component import Component, common_backend
from garage_lite.components.policy import Info, Policy
from garage_lite.components.team_views import View
from garage_lite.core import ConfigError, EnvSpec, Tensor, configurable, get_backend, tree
from garage_lite.core.action_masks import observed_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.teams import PRESENT, Team, blank, with_mask
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, Joint


class Group(NamedTuple):
    """The agents that share one network, and what that network sees."""

    agents: tuple[str, ...]
    view: View


class GroupInputs(NamedTuple):
    """A batch for one group's network, to which a team's policy or baseline passes `inputs`."""

    group: int
    inputs: Tree
    #: In `MADDPG`, what the group's Q-function takes beside the action.
    for_critic: Tree = None


@configurable
class TeamNetworks(Component):
    """Holds a network for each agent. Agents that are given the same object share its weights.

    Attributes:
        members: By agent, a network that was built from `agent_spec(env_spec, agent)`.
    """

    env_spec: EnvSpec = field(kw_only=False)
    members: Mapping[Any, Any] = field(kw_only=False)

    #: The class of its members.
    _member_kind: ClassVar[type] = Component
    # Each instance has its own. `ClassVar` only keeps them from becoming arguments.
    _team: ClassVar[Team]
    _groups: ClassVar[tuple[Group, ...]]

    def __post_init__(self) -> None:
        team = Team(self.env_spec)
        members = self._checked_members(team)
        # Read-only, since changing it would have no effect. It also hides the dict from TensorFlow,
        # which would name the variables by its keys.
        self.members = types.MappingProxyType(members)
        first = members[team.agents[0]]
        if first.backend_name == self.backend_name:
            self.device = first.device
        super().__post_init__()
        common_backend(type(self).__name__, **{**members, "the team": self})
        sharing: dict[int, list[str]] = {}
        for agent, network in members.items():
            sharing.setdefault(id(network), []).append(agent)
        groups = [self._group_of(team, agents) for agents in sharing.values()]
        # A plain assignment would let TensorFlow wrap these containers.
        object.__setattr__(self, "_team", team)
        object.__setattr__(self, "_groups", tuple(groups))
        for number, group in enumerate(groups):
            setattr(self, f"group_{number}", members[group.agents[0]])

    @property
    def team(self) -> Team:
        return self._team

    @property
    def groups(self) -> tuple[Group, ...]:
        """The agents, grouped by the network that they share."""
        return self._groups

    @property
    def networks(self) -> list[Any]:
        """The network of each of the `groups`."""
        return [getattr(self, f"group_{number}") for number in range(len(self._groups))]

    @property
    def is_built_in(self) -> bool:
        return super().is_built_in and all(each.is_built_in for each in self.networks)

    @property
    def has_built_in_forward(self) -> bool:
        networks = self.networks
        return super().has_built_in_forward and all(n.has_built_in_forward for n in networks)

    def inputs_of(self, group: int, observations: Tree, axis: int = 0) -> Tree:
        """What a group's network sees in the team's batch, with its agents joined along `axis`."""
        agents, view = self._groups[group]
        is_array = isinstance(observations[PRESENT], np.ndarray)
        b = get_backend("np") if is_array else self.backend
        return view.inputs(b, self._team, agents, observations, axis)

    def update_obs_statistics(self, observations: Tree) -> None:
        """Add to each network's statistics what its agents saw while they were present."""
        for number, network in enumerate(self.networks):
            columns = [self._team.position(agent) for agent in self._groups[number].agents]
            is_present = observations[PRESENT][:, columns].T.ravel() > 0
            if is_present.any() and isinstance(network, Component):
                inputs = self.inputs_of(number, observations)
                network.update_obs_statistics(tree.index(inputs, is_present))

    def arguments(self) -> dict[str, Any]:
        return _with_plain_dicts(super().arguments())

    def _built_in_arguments(self) -> dict[str, Any]:
        return _with_plain_dicts(super()._built_in_arguments())

    def _outputs_by_agent(self, observations: Tree) -> dict[str, Tree]:
        observations = self.backend.tensors(observations)
        return {
            agent: network(view.inputs(self.backend, self._team, [agent], observations))
            for (agents, view), network in zip(self._groups, self.networks, strict=True)
            for agent in agents
        }

    def _checked_members(self, team: Team) -> dict[str, Component]:
        kind, given = self._member_kind, self.members
        members = {str(k): v for k, v in given.items()} if isinstance(given, Mapping) else {}
        if members.keys() != set(team.agents):
            raise ConfigError(
                f"{type(self).__name__} takes a dict with a {kind.__name__} for each of "
                f"{', '.join(team.agents)}. To share weights, give several the same one."
            )
        for agent, network in members.items():
            if not isinstance(network, kind):
                raise ConfigError(f"{agent} needs a {kind.__name__}, not {type(network).__name__}.")
            if isinstance(network, Policy | ValueNetwork) and network.memory_size:
                raise ConfigError(
                    "A team's networks cannot be recurrent. To let its agents see the past, stack "
                    "their observations in a wrapper, such as SuperSuit's frame_stack_v2."
                )
        return {agent: members[agent] for agent in team.agents}

    def _group_of(self, team: Team, agents: list[str]) -> Group:
        space = self.members[agents[0]].env_spec.observation_space
        views = [View.of(team, agent, space) for agent in agents]
        return Group(tuple(agents), views[0])


@configurable
class TeamPolicy(TeamNetworks, Policy):
    """Maps a dict of the agents' observations to a dict of their actions.

    Each agent's policy sees that agent's own observation, and its id if it was built to.
    """

    _member_kind: ClassVar[type] = Policy

    if TYPE_CHECKING:

        @property
        def observation_space(self) -> spaces.Dict: ...

        @property
        def action_space(self) -> spaces.Dict: ...

        @property
        def networks(self) -> list[Policy]: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        for agent, policy in self.members.items():
            wanted = self.team.spec_of(agent).action_space
            if policy.action_space != wanted:
                raise ConfigError(
                    f"The policy of {agent} was built for the actions {policy.action_space}, but "
                    f"that agent has {wanted}."
                )
        if any(group.view.whole_team for group in self.groups):
            raise ConfigError("Only critics may see the whole team: a policy must act without it.")
        if len(self._clipping_choices()) > 1:
            raise ConfigError("A team's policies need the same clip_actions.")

    @property
    def clip_actions(self) -> bool:  # type: ignore[override]
        return all(self._clipping_choices())

    def forward(self, observations: Tree) -> Distribution:
        """A `Joint` whose `parts` are the agents' distributions."""
        if isinstance(observations, GroupInputs):
            return self.networks[observations.group](observations.inputs)
        return Joint(self.backend, self._outputs_by_agent(observations))

    def get_action(
        self,
        observation: Mapping[Any, Observation],
        deterministic: bool = False,
        *,
        infos: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> tuple[dict[Any, Action], Info]:
        """An action for each agent that has an observation, as a PettingZoo env gives and takes.

        It also takes an observation of a `TeamEnv`, and then gives an action for every agent.

        Args:
            infos: The env's infos, which are needed if they hold the agents' masks.
        """
        if not isinstance(observation, Mapping):
            raise ValueError(
                f"{self.name} takes a dict of observations by agent, not {observation!r:.60}."
            )
        if PRESENT in observation:
            return super().get_action(observation, deterministic)
        whole = blank(self.observation_space)
        for agent, own in observation.items():
            whole[PRESENT][self._team.position(str(agent))] = 1
            whole[str(agent)] = self._with_mask(agent, own, infos)
        actions, info = super().get_action(whole, deterministic)
        names = tuple(f"{agent}/" for agent in observation)
        info = {key: value for key, value in info.items() if key.startswith(names)}
        return {agent: actions[str(agent)] for agent in observation}, info

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
        memory: Tensor = None,
    ) -> tuple[Tree, Info]:
        """Each network acts once, for all the agents that share it. Infos are named "agent/key"."""
        infos: Info = {}
        actions = {}
        n_rows = len(observations[PRESENT])
        for number, policy in enumerate(self.networks):
            inputs = self.inputs_of(number, observations)
            if has_own_method(policy, "get_actions"):
                chosen, info = policy.get_actions(inputs, deterministic)
            elif has_own_method(policy, "get_action"):
                chosen, info = policy._get_actions_in_turn(inputs, deterministic)
            else:
                chosen, info = policy.act(
                    inputs, rng, deterministic=deterministic, with_info=with_info
                )
            for place, agent in enumerate(self._groups[number].agents):
                rows = slice(place * n_rows, (place + 1) * n_rows)
                actions[agent] = tree.index(chosen, rows)
                infos |= {f"{agent}/{key}": value[rows] for key, value in info.items()}
        return {agent: actions[agent] for agent in self._team.agents}, infos if with_info else {}

    def _with_mask(
        self, agent: object, observation: Tree, infos: Mapping[Any, Mapping[str, Any]] | None
    ) -> Tree:
        """The agent's observation, with the action mask from its info if it needs one."""
        layout = observed_mask(self.observation_space[str(agent)], self.action_space[str(agent)])
        given = ((infos or {}).get(agent) or {}).get(ACTION_MASK)
        if layout is None and given is not None:
            raise ValueError(
                f"The info of {agent} has an {ACTION_MASK}, which {self.name} cannot obey: it was "
                "built for an env without masks."
            )
        if layout is None or (isinstance(observation, Mapping) and ACTION_MASK in observation):
            return observation
        if infos is None:
            raise ValueError(
                f"{agent} needs its {ACTION_MASK}: call get_action(observations, infos=infos)."
            )
        mask = np.ones(layout.size) if given is None else layout.read(given, ACTION_MASK)
        return with_mask(observation, mask)

    def _clipping_choices(self) -> set[bool]:
        return {p.clip_actions for p in self.networks if isinstance(p.action_space, spaces.Box)}

    def _is_convolutional(self) -> bool:
        return any(policy._is_convolutional() for policy in self.networks)


@configurable
class TeamBaseline(TeamNetworks):
    """A value network for each agent, which predicts that agent's own return."""

    _member_kind: ClassVar[type] = ValueNetwork

    def forward(self, observations: Tree) -> dict[str, Tree]:
        """The output of each agent's value network."""
        return self._outputs_by_agent(observations)

    def value(self, batch: GroupInputs) -> Tensor:
        """Differentiable predictions for one group's agents, of shape (n,)."""
        return self.networks[batch.group].value(batch.inputs)


def _with_plain_dicts(arguments: dict[str, object]) -> dict[str, object]:
    return {
        k: dict(v) if isinstance(v, types.MappingProxyType) else v for k, v in arguments.items()
    }
