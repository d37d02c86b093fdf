"""Builds a team's networks from flat settings."""

from collections.abc import Callable, Mapping

from garage_lite import spaces
from garage_lite.components import Component, Policy
from garage_lite.components.q_functions import QFunction
from garage_lite.components.team_critics import check_actions, with_team_actions
from garage_lite.components.team_views import View
from garage_lite.core import ConfigError
from garage_lite.core.backend import backend_module
from garage_lite.core.settings import check
from garage_lite.core.teams import Team
from garage_lite.recipes.networks import NETWORK_SETTINGS
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.recipe import MakeParts, OffPolicyRecipe, OnPolicyRecipe, Recipe


class TeamRecipe(Recipe):
    is_general = False
    trains_teams = True

    @property
    def usual_env(self) -> str:
        return "mpe2.simple_spread_v4:parallel_env"


class TeamPPORecipe(TeamRecipe, OnPolicyRecipe):
    pass


class TeamDDPGRecipe(TeamRecipe, OffPolicyRecipe):
    pass


class TeamParts:
    """Builds a network for each group of agents, as the setting `share_weights` forms them."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.team = Team(parts.spec)
        settings = parts.settings
        is_shared = check("share_weights", settings.get("share_weights", True), bool)
        # A user's network was written for the observations that the env gives.
        sees_id = settings.get("sees_agent_id", not any(map(settings.has, NETWORK_SETTINGS)))
        self._sees_id = check("sees_agent_id", sees_id, bool)
        alone = [(agent,) for agent in self.team.agents]
        self._groups = self.team.groups_by_spaces() if is_shared else alone

    def members(
        self, make: Callable[[Parts], object], *, central: bool = False
    ) -> dict[str, object]:
        """Each agent's network. `make` builds one for each group, whose agents share it.

        Args:
            central: Whether the networks see the whole team's observations.
        """
        members: dict[str, object] = {}
        for agents in self._groups:
            view = View(agent_id=self._sees_id and len(agents) > 1, whole_team=central)
            own = self._parts.for_spec(view.spec(self.team, agents[0]))
            own.network_serves_critics = not central
            members |= dict.fromkeys(agents, make(own))
        return members

    def holder(self, class_name: str, members: Mapping[str, object]) -> Component:
        """The agents' networks as one component, such as the back end's `TeamPolicy`."""
        cls = getattr(backend_module(self._parts.backend, "teams"), class_name)
        return cls(self._parts.spec, members)


def actors_and_baselines(*, central: bool) -> MakeParts:
    def make_parts(parts: Parts) -> tuple[object, ...]:
        settings = parts.settings
        team = TeamParts(parts)
        if settings.get("share_trunk", False) or settings.get("baseline", "network") != "network":
            raise ConfigError(
                "A team's baselines are value networks that share no layers with its policies: "
                "leave out share_trunk and baseline."
            )
        policies = team.members(Parts.stochastic_policy)
        baselines = team.members(lambda own: own.baseline(None), central=central)
        return team.holder("TeamPolicy", policies), team.holder("TeamBaseline", baselines)

    return make_parts


def actors_and_critics(parts: Parts) -> tuple[object, ...]:
    """The policies and the critics of `MADDPG`."""
    team = TeamParts(parts)
    check_actions(team.team)
    action_spaces = (team.team.spec_of(agent).action_space for agent in team.team.agents)
    has_boxes = any(isinstance(space, spaces.Box) for space in action_spaces)
    # config.json records one `output_nonlinearity` for all agents. The tanh of agents with Box
    # actions must not be applied to the others' logits when a run is repeated from it.
    for_logits = {"output_nonlinearity": None} if has_boxes else {}

    def policy(own: Parts) -> Policy:
        if isinstance(own.spec.action_space, spaces.Box):
            return own.policy("Deterministic")
        return own.policy("Categorical", **for_logits)

    def critic(own: Parts) -> QFunction:
        return own.for_spec(with_team_actions(team.team, own.spec)).critic()

    policies = team.members(policy)
    critics = team.members(critic, central=True)
    return team.holder("TeamPolicy", policies), team.holder("TeamQFunction", critics)
