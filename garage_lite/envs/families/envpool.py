"""envpool's vector envs."""

from garage_lite.envs.families.family import Family


class EnvPool(Family):
    name = "envpool"
    extra = "envpool"
    packages = ("envpool",)
    prefixes = ("envpool/",)
