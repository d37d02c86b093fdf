"""Gymnasium-Robotics' goal envs."""

from garage_lite.envs.families.family import Family


class Robotics(Family):
    name = "Gymnasium-Robotics"
    extra = "robotics"
    packages = ("gymnasium_robotics",)
    prefixes = ("Fetch",)
