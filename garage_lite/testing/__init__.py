"""Dummy envs for testing your own components and algorithms."""

from garage_lite.testing.dummy_envs import DummyDiscretePixelEnv

__all__ = ["DummyDiscretePixelEnv"]
