"""What the algorithms for teams share."""

import inspect
from collections.abc import Sequence

import numpy as np

from garage_lite.components.teams import TeamNetworks, TeamPolicy
from garage_lite.core import ConfigError, StepBatch
from garage_lite.core.attributes import package_of
from garage_lite.core.teams import AGENT_REWARDS, AGENT_TERMINALS
from garage_lite.sampler.infos import InfoChoice

#: The entries of a `TeamEnv`'s infos that its agents learn from.
TEAM_INFOS = (AGENT_REWARDS, AGENT_TERMINALS)


def with_team_infos(info_keys: InfoChoice) -> InfoChoice:
    """A subclass's own `info_keys`, and those that a team needs."""
    if info_keys is True:
        return True
    return tuple(dict.fromkeys([*TEAM_INFOS, *(info_keys or ())]))


def check_team_steps(steps: StepBatch) -> None:
    """Refuse a batch that lacks the agents' rewards, or whose team reward is not their mean."""
    if not all(key in steps.env_infos for key in TEAM_INFOS):
        raise ConfigError(f"A team learns from steps that were obtained with infos={TEAM_INFOS}.")
    if not np.allclose(steps.env_infos[AGENT_REWARDS].mean(axis=-1), steps.rewards):
        raise ConfigError(
            "A wrapper has changed the team's reward, but the agents learn from their own rewards. "
            "Wrap the PettingZoo env instead, or set reward_scale."
        )


def check_same_groups(owner: str, policy: TeamPolicy, critics: Sequence[TeamNetworks]) -> None:
    groups = [group.agents for group in policy.groups]
    for critic in critics:
        if (others := [group.agents for group in critic.groups]) != groups:
            raise ConfigError(
                f"In {owner}, agents that share a policy must share a critic, and no others. The "
                f"policies are shared by {groups}, and the critics by {others}."
            )


def check_order_of_bases(cls: type, for_teams: type) -> None:
    """Refuse `class Mine(MAPPO, MyPPO)`, in which the team's methods would hide some of MyPPO's."""
    later = cls.__mro__[cls.__mro__.index(for_teams) + 1 :]
    own = {name for name, member in vars(for_teams).items() if inspect.isfunction(member)}
    for base in (base for base in later if package_of(base) != "garage_lite"):
        if hidden := sorted(name for name in own & vars(base).keys() if not name.startswith("_")):
            raise ConfigError(
                f"In {cls.__name__}, {for_teams.__name__} would hide {base.__name__}'s "
                f"{' and '.join(hidden)}. List {base.__name__} first among its bases."
            )
