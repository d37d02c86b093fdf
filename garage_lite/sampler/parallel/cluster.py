"""A sampler whose workers are actors on a Ray cluster."""

from collections.abc import Iterator
from typing import Annotated

from garage_lite.core import configurable
from garage_lite.core.settings import NonNegative
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.parallel.base import ParallelSampler
from garage_lite.sampler.parallel.host import WorkerServer
from garage_lite.sampler.parallel.policy_copy import PickledPolicy
from garage_lite.transport.cluster import GPU_PARTS, Cluster, RayLink
from garage_lite.transport.remote import Link
from garage_lite.transport.user_modules import UserModules

_MOST_GPU_BY_DEFAULT = 0.125  # For a worker that only acts. It leaves room for other runs.


def _gpu_count(value: float) -> float:
    if 0 < value < 1 / GPU_PARTS or (value > 1 and value % 1):
        raise ValueError(f"0, a fraction from {1 / GPU_PARTS} to 1, or a whole number")
    return value


@configurable
class RaySampler(ParallelSampler):
    """Steps its envs in Ray actors. Your own modules are sent to the nodes that lack them.

    Attributes:
        address: The cluster to join if `ray.init` has not been called. By default it is the one
            in `RAY_ADDRESS`, or else the one running on this machine. Only "local" starts one.
        gpus_per_worker: The GPUs that each worker reserves, such as 0.25. By default, workers
            reserve a share when they first get a policy that acts on a GPU, which a built-in MLP
            never does. With 0 they act on the CPU.
    """

    address: str | None = None
    gpus_per_worker: Annotated[NonNegative, _gpu_count] | None = None

    def __post_init__(self) -> None:
        self._modules = UserModules()
        self._needs_gpus = bool(self.gpus_per_worker)
        self._policy_on_cpu: object = None
        if is_recipe(self.env):
            self._modules.add_named_in(repr(self.env))
        super().__post_init__()

    def _new_links(self, count: int) -> Iterator[Link]:
        cluster = Cluster(self.address, self._modules)
        # A reservation that the cluster cannot meet would wait for ever. After a death, the free
        # CPUs may be those of a lost node that Ray has not noticed yet.
        has_no_deaths = not any(worker.n_deaths for worker in self._workers)
        has_cpus = has_no_deaths and cluster.ray.available_resources().get("CPU", 0) >= count
        n_gpus = self._gpu_share(cluster) if self._needs_gpus else 0
        n_cpus = 1 if has_cpus and not n_gpus else 0  # The free CPUs may be on nodes without a GPU.
        return (RayLink(cluster, WorkerServer, n_cpus=n_cpus, n_gpus=n_gpus) for _ in range(count))

    def _reserve_resources_for(self, policy: PickledPolicy) -> None:
        is_settled = self._needs_gpus or self.gpus_per_worker is not None
        if is_settled or policy.policy is self._policy_on_cpu:
            return
        if not policy.is_on_gpu():
            self._policy_on_cpu = policy.policy
            return
        # If the cluster has too few GPUs, this raises while the workers are still alive.
        self._gpu_share(Cluster(self.address, self._modules))
        self.close()  # An actor cannot add to its reservation.
        self._needs_gpus = True

    def _gpu_in_worker(self) -> str | None:
        if self._needs_gpus:
            return "cuda"  # An actor sees only its own GPUs, and numbers them from 0.
        return "cpu" if self.gpus_per_worker == 0 else None

    def _gpu_share(self, cluster: Cluster) -> float:
        fix = "give RaySampler another gpus_per_worker. With 0, its workers act on the CPU."
        share = cluster.gpu_share(len(self._workers), self.gpus_per_worker, fix)
        return share if self.gpus_per_worker else min(share, _MOST_GPU_BY_DEFAULT)
