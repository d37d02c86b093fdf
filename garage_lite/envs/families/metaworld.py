"""Meta-World's manipulation tasks."""

from garage_lite.envs.families.family import Family


class MetaWorld(Family):
    name = "Meta-World"
    extra = "metaworld"
    packages = ("metaworld",)
    prefixes = ("Meta-World/",)
