"""Reinforcement-learning parts and algorithms, written once for torch and TensorFlow."""

from garage_lite.core import EnvSpec, EnvStep, EpisodeBatch, StepBatch, StepType

__all__ = ["EnvSpec", "EnvStep", "EpisodeBatch", "StepBatch", "StepType"]
