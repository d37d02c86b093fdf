"""Sampling in this process."""

from garage_lite.compat.sampler.sampler import Sampler


class LocalSampler(Sampler):
    """Steps as many copies of the env side by side as a batch is sure to need."""
