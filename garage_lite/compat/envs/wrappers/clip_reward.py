"""The core's `ClipReward` does the same as garage's."""

from garage_lite.envs.wrappers import ClipReward

__all__ = ["ClipReward"]
