"""Sampling on a Ray cluster."""

import os
import sys

from garage_lite import sampler as core_sampler
from garage_lite.compat.sampler.multiprocessing_sampler import MultiprocessingSampler


class RaySampler(MultiprocessingSampler):
    """Samples on the cluster of `ray.init` or `RAY_ADDRESS`, or else in local processes."""

    def _core_class(self) -> type[core_sampler.MultiprocessingSampler | core_sampler.RaySampler]:
        has_joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        if has_joined or os.environ.get("RAY_ADDRESS"):
            return core_sampler.RaySampler
        return core_sampler.MultiprocessingSampler
