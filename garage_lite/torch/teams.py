"""A team's networks, as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import team_critics, teams
from garage_lite.torch.native import TorchModule

__all__ = ["TeamBaseline", "TeamPolicy", "TeamQFunction"]


class TeamBaseline(TorchModule, teams.TeamBaseline):
    __doc__ = teams.TeamBaseline.__doc__


class TeamPolicy(TorchModule, teams.TeamPolicy):
    __doc__ = teams.TeamPolicy.__doc__


class TeamQFunction(TorchModule, team_critics.TeamQFunction):
    __doc__ = team_critics.TeamQFunction.__doc__
