"""The core's `MaxAndSkip` means what garage's does."""

from garage_lite.envs.wrappers import MaxAndSkip

__all__ = ["MaxAndSkip"]
