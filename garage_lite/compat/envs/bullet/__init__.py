"""garage's adapter for PyBullet, which this layer does not have."""

from garage_lite.compat.envs.bullet.bullet_env import BulletEnv

__all__ = ["BulletEnv"]
