"""A team's networks, as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import teams
from garage_lite.torch.native import TorchModule

__all__ = ["TeamBaseline", "TeamPolicy"]


class TeamBaseline(TorchModule, teams.TeamBaseline):
    __doc__ = teams.TeamBaseline.__doc__


class TeamPolicy(TorchModule, teams.TeamPolicy):
    __doc__ = teams.TeamPolicy.__doc__
