"""A team's networks, as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import team_critics, teams
from garage_lite.tf.native import TFModule

__all__ = ["TeamBaseline", "TeamPolicy", "TeamQFunction"]


class TeamBaseline(TFModule, teams.TeamBaseline):
    __doc__ = teams.TeamBaseline.__doc__


class TeamPolicy(TFModule, teams.TeamPolicy):
    __doc__ = teams.TeamPolicy.__doc__


class TeamQFunction(TFModule, team_critics.TeamQFunction):
    __doc__ = team_critics.TeamQFunction.__doc__
