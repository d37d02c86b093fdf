"""Samplers step environments with a policy."""

from garage_lite.sampler.exploration import EpsilonGreedy, Exploration
from garage_lite.sampler.local import LocalSampler
from garage_lite.sampler.sampler import Sampler

__all__ = ["EpsilonGreedy", "Exploration", "LocalSampler", "Sampler"]
