"""The core's `ClipReward` means what garage's does."""

from garage_lite.envs.wrappers import ClipReward

__all__ = ["ClipReward"]
