"""Where garage kept `GarageEnv` and `Step` in 2019."""

from garage_lite.compat.envs.garage_env import GarageEnv
from garage_lite.compat.envs.step import Step

__all__ = ["GarageEnv", "Step"]
