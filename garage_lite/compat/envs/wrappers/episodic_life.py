"""The core's `EpisodicLife` does the same as garage's."""

from garage_lite.envs.wrappers import EpisodicLife

__all__ = ["EpisodicLife"]
