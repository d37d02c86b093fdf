"""Sampling in this process."""

from garage_lite.compat.sampler.sampler import Sampler


class LocalSampler(Sampler):
    """Samples in this process, on as many copies of the env as a batch is sure to need."""
