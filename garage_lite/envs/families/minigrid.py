"""MiniGrid's grid worlds."""

from garage_lite.envs.families.family import Family


class MiniGrid(Family):
    name = "MiniGrid"
    extra = "minigrid"
    packages = ("minigrid",)
    prefixes = ("MiniGrid-", "BabyAI-")
