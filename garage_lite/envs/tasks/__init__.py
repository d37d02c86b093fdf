"""Families of tasks, for meta-learning and multi-task learning."""

from garage_lite.envs.tasks.distribution import TaskDistribution
from garage_lite.envs.tasks.locomotion import RandomDirection, RandomParameters, RandomVelocity
from garage_lite.envs.tasks.multi_task import MultiTaskEnv
from garage_lite.envs.tasks.navigation import PointNavigationEnv
from garage_lite.envs.tasks.trials import RL2Env

__all__ = [
    "MultiTaskEnv",
    "PointNavigationEnv",
    "RL2Env",
    "RandomDirection",
    "RandomParameters",
    "RandomVelocity",
    "TaskDistribution",
]
