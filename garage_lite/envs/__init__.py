"""Adapters for any env, and built-in tasks. The wrappers are in `garage_lite.envs.wrappers`."""

from garage_lite.envs.copying import copy_env, dump_env
from garage_lite.envs.grid_world import GridWorld
from garage_lite.envs.gym_env import GarageEnv, GymEnv, TfEnv, as_gym_env
from garage_lite.envs.normalized import NormalizedEnv, normalize
from garage_lite.envs.point import PointEnv
from garage_lite.envs.puzzles import BitFlippingEnv, RecallEnv
from garage_lite.envs.tasks.distribution import TaskDistribution
from garage_lite.envs.tasks.locomotion import RandomDirection, RandomParameters, RandomVelocity
from garage_lite.envs.tasks.multi_task import MultiTaskEnv
from garage_lite.envs.tasks.navigation import PointNavigationEnv
from garage_lite.envs.tasks.trials import RL2Env
from garage_lite.envs.team import TeamEnv
from garage_lite.envs.tensor.classic import AcrobotEnv, CartPoleEnv, MountainCarEnv, PendulumEnv
from garage_lite.envs.tensor.env import TensorEnv
from garage_lite.envs.vector.making import make_vec_env
from garage_lite.envs.vector.monitor import VecMonitor
from garage_lite.envs.vector.standardize import VecStandardizeObservation, VecStandardizeReward
from garage_lite.envs.vector.step_info import StepInfo, VecStepInfo

__all__ = [
    "AcrobotEnv",
    "BitFlippingEnv",
    "CartPoleEnv",
    "GarageEnv",
    "GridWorld",
    "GymEnv",
    "MountainCarEnv",
    "MultiTaskEnv",
    "NormalizedEnv",
    "PendulumEnv",
    "PointEnv",
    "PointNavigationEnv",
    "RL2Env",
    "RandomDirection",
    "RandomParameters",
    "RandomVelocity",
    "RecallEnv",
    "StepInfo",
    "TaskDistribution",
    "TeamEnv",
    "TensorEnv",
    "TfEnv",
    "VecMonitor",
    "VecStandardizeObservation",
    "VecStandardizeReward",
    "VecStepInfo",
    "as_gym_env",
    "copy_env",
    "dump_env",
    "make_vec_env",
    "normalize",
]
