"""highway-env's driving tasks."""

from garage_lite.envs.families.family import Family


class Highway(Family):
    name = "highway-env"
    extra = "highway"
    packages = ("highway_env",)
    prefixes = ("highway-",)
