"""The core's `Noop` does the same as garage's."""

from garage_lite.envs.wrappers import Noop

__all__ = ["Noop"]
