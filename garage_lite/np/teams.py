"""A team's networks, as NumPy classes. Their logic is in `garage_lite.components`."""

from garage_lite.components import team_critics, teams
from garage_lite.np.native import NumpyModule

__all__ = ["TeamBaseline", "TeamPolicy", "TeamQFunction"]


class TeamBaseline(NumpyModule, teams.TeamBaseline):
    __doc__ = teams.TeamBaseline.__doc__


class TeamPolicy(NumpyModule, teams.TeamPolicy):
    __doc__ = teams.TeamPolicy.__doc__


class TeamQFunction(NumpyModule, team_critics.TeamQFunction):
    __doc__ = team_critics.TeamQFunction.__doc__
