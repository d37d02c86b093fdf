"""garage's envs, and its adapters for Gymnasium's."""

from garage_lite.compat._environment import EnvSpec
from garage_lite.compat.envs.garage_env import GarageEnv
from garage_lite.compat.envs.grid_world_env import GridWorldEnv
from garage_lite.compat.envs.gym_env import GymEnv
from garage_lite.compat.envs.metaworld_set_task_env import MetaWorldSetTaskEnv
from garage_lite.compat.envs.multi_env_wrapper import MultiEnvWrapper
from garage_lite.compat.envs.normalized_env import normalize
from garage_lite.compat.envs.point_env import PointEnv
from garage_lite.compat.envs.step import Step
from garage_lite.compat.envs.task_name_wrapper import TaskNameWrapper
from garage_lite.compat.envs.task_onehot_wrapper import TaskOnehotWrapper

__all__ = [
    "EnvSpec",
    "GarageEnv",
    "GridWorldEnv",
    "GymEnv",
    "MetaWorldSetTaskEnv",
    "MultiEnvWrapper",
    "PointEnv",
    "Step",
    "TaskNameWrapper",
    "TaskOnehotWrapper",
    "normalize",
]
