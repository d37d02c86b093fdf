"""The core's `MaxAndSkip` does the same as garage's."""

from garage_lite.envs.wrappers import MaxAndSkip

__all__ = ["MaxAndSkip"]
