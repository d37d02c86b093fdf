"""The core's `EpisodicLife` means what garage's does."""

from garage_lite.envs.wrappers import EpisodicLife

__all__ = ["EpisodicLife"]
