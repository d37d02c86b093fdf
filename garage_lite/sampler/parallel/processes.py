"""A sampler whose workers are processes on this machine."""

import os
from collections.abc import Iterator

from garage_lite.core import ConfigError, configurable
from garage_lite.sampler.parallel.base import ParallelSampler
from garage_lite.sampler.parallel.host import WorkerServer
from garage_lite.transport.processes import ProcessLink
from garage_lite.transport.remote import Link


@configurable
class MultiprocessingSampler(ParallelSampler):
    """Steps its envs in worker processes on this machine."""

    def _new_links(self, count: int) -> Iterator[Link]:
        if os.name != "posix":
            raise ConfigError("MultiprocessingSampler needs Linux or macOS: use sampler='ray'.")
        return (ProcessLink(WorkerServer) for _ in range(count))
