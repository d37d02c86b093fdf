"""The DeepMind Control Suite, through Shimmy."""

from garage_lite.envs.families.family import Family


class DMControl(Family):
    name = "dm_control"
    extra = "dm-control"
    packages = ("dm_control", "shimmy")
    prefixes = ("dm_control/",)
