"""The core's `Noop` means what garage's does."""

from garage_lite.envs.wrappers import Noop

__all__ = ["Noop"]
