"""Workers as actors on a Ray cluster."""

import contextlib
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, StorageError, configurable
from garage_lite.core.errors import import_extra
from garage_lite.core.resources import count_cores
from garage_lite.core.settings import NonNegative
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.parallel.base import ParallelSampler
from garage_lite.sampler.parallel.host import LOADING, Host, Server
from garage_lite.sampler.parallel.messages import Message
from garage_lite.sampler.parallel.policy_copy import Original
from garage_lite.sampler.parallel.remote import Link, WorkerLostError
from garage_lite.sampler.parallel.scratch import ScratchFolder
from garage_lite.sampler.parallel.user_modules import PackedModule, UserModules

_CLEANING_SECONDS = 5.0
_NODE_CHECK_SECONDS = 300.0  # Longer than Ray takes to declare a silent node dead.
_MOST_GPU_BY_DEFAULT = 0.125  # For a worker that only acts. It leaves room for other runs.
_GPU_PARTS = 10_000  # The finest that Ray divides one.


def _gpu_count(value: float) -> float:
    if 0 < value < 1 / _GPU_PARTS or (value > 1 and value % 1):
        raise ValueError(f"0, a fraction from {1 / _GPU_PARTS} to 1, or a whole number")
    return value


@configurable
class RaySampler(ParallelSampler):
    """Steps its envs in Ray actors. Your own modules are sent to the nodes that lack them.

    Attributes:
        address: The cluster to join if `ray.init` has not been called. By default it is the one
            in `RAY_ADDRESS`, or else the one running on this machine. Only "local" starts one.
        gpus_per_worker: What each worker reserves, such as 0.25. By default it takes a share once
            it is to act on a GPU, which a built-in MLP never does. With 0 it acts on the CPU.
    """

    address: str | None = None
    gpus_per_worker: Annotated[NonNegative, _gpu_count] | None = None

    def __post_init__(self) -> None:
        self._modules, self._needs_gpus = UserModules(), bool(self.gpus_per_worker)
        self._policy_on_cpu: object = None
        if is_recipe(self.env):
            self._modules.add_named_in(repr(self.env))
        super().__post_init__()

    def _new_links(self, count: int) -> Iterator[Link]:
        cluster = Cluster(self.address, self._modules)
        # A reservation that the cluster cannot meet would wait for ever. After a death, the free
        # CPUs may be those of a lost node that Ray has not noticed yet.
        is_sound = not any(worker.n_deaths for worker in self._workers)
        has_cpus = is_sound and cluster.ray.available_resources().get("CPU", 0) >= count
        n_gpus = self._gpu_share(cluster) if self._needs_gpus else 0
        n_cpus = int(has_cpus and not n_gpus)  # The free ones may be on nodes without a GPU.
        return (RayLink(cluster, Host, n_cpus=n_cpus, n_gpus=n_gpus) for _ in range(count))

    def _make_room_for(self, policy: Original) -> None:
        is_settled = self._needs_gpus or self.gpus_per_worker is not None
        if is_settled or policy.policy is self._policy_on_cpu:
            return
        if not policy.is_on_gpu():
            self._policy_on_cpu = policy.policy
            return
        self._gpu_share(Cluster(self.address, self._modules))  # Refuse while the workers live.
        self.close()  # An actor cannot add to its reservation.
        self._needs_gpus = True

    def _gpu_in_worker(self) -> str | None:
        if self._needs_gpus:
            return "cuda"  # An actor sees only its own GPUs, and numbers them from 0.
        return "cpu" if self.gpus_per_worker == 0 else None

    def _gpu_share(self, cluster: "Cluster") -> float:
        fix = "give RaySampler another gpus_per_worker. With 0, its workers act on the CPU."
        share = cluster.gpu_share(len(self._workers), self.gpus_per_worker, fix)
        return share if self.gpus_per_worker else min(share, _MOST_GPU_BY_DEFAULT)


class Cluster:
    """A cluster that has been joined, and the user's modules for its nodes."""

    def __init__(self, address: str | None, modules: UserModules) -> None:
        self.ray, self._modules = join_cluster(address), modules
        self._stored: dict[str, Any] = {}
        self._lock = threading.Lock()
        self.add_modules_named_in(str([spec.entry_point for spec in gymnasium.registry.values()]))

    def add_modules_named_in(self, text: str) -> None:
        with self._lock:
            self._modules.add_named_in(text)

    def gpu_share(self, n_actors: int, wanted: float | None, fix: str) -> float:
        """What each actor is to reserve: `wanted`, or else an equal share of all GPUs.

        Raises:
            ConfigError: If they do not fit, and so would wait for ever. It ends with `fix`.
        """
        counts = [
            int(node["Resources"].get("GPU", 0)) for node in self.ray.nodes() if node["Alive"]
        ]
        actors_per_gpu = math.ceil(n_actors / max(sum(counts), 1))
        parts = round(wanted * _GPU_PARTS) if wanted else _GPU_PARTS // actors_per_gpu
        if parts < _GPU_PARTS:  # A fraction must lie on one GPU, and whole ones on one node.
            n_places = sum(counts) * (_GPU_PARTS // parts)
        else:
            n_places = sum(count * _GPU_PARTS // parts for count in counts)
        if n_places < n_actors:
            need = (
                f"{n_actors} Ray actors of {wanted:g} GPUs each"
                if wanted
                else "Ray actors on a GPU"
            )
            raise ConfigError(
                f"{need} do not fit a cluster that has {sum(counts) or 'no'} GPUs. Add a node with "
                f"one, as in `ray start --num-gpus=1`, or {fix}"
            )
        return parts / _GPU_PARTS

    def stored_modules(self) -> list[Any]:
        """References to the modules in Ray's object store. The list only ever grows."""
        with self._lock:
            for name, module in self._modules.packed().items():
                if name not in self._stored:
                    self._stored[name] = self.ray.put(module)
            return list(self._stored.values())


def join_cluster(address: str | None) -> Any:
    """Returns the `ray` module. A cluster that is joined already stays."""
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        return ray
    handler = signal.getsignal(signal.SIGTERM)
    # Ray's own count leaves out the limits of nested cgroups.
    is_new = (address or os.environ.get("RAY_ADDRESS")) == "local"
    try:
        ray.init(address=address or "auto", num_cpus=count_cores() if is_new else None)
    except ConnectionError as error:
        where = f"at {address}" if address else "to join"
        raise ConfigError(
            f"There is no Ray cluster {where}. Start one with `ray start --head` or ray.init(), "
            "name one in RAY_ADDRESS, or do without Ray."
        ) from error
    finally:
        # Ray's own handler exits at once, where the runner would finish its epoch and save.
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
    return ray


class _RayHost:
    """The actor. Its other methods run in a thread of their own, beside `answer`."""

    def __init__(self, server: type[Server]) -> None:
        self._progress = [LOADING]
        self._host = server(self._progress)
        self._scratch = ScratchFolder()

    def answer(self, arrays: list[np.ndarray], *modules: PackedModule) -> list[np.ndarray]:
        for module in modules:
            module.install(self._scratch.path / "modules")
        return _to_arrays(self._host.answer(_from_arrays(arrays)))

    def progress(self) -> int:
        return self._progress[0]

    def request_snapshot(self) -> None:
        self._host.request_snapshot()

    def node_id(self) -> str:
        return str(import_extra("ray", "ray").get_runtime_context().get_node_id())

    def call_in_scratch(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._scratch.path, *arguments)

    def remove_scratch(self) -> None:
        self._scratch.remove()


class RayLink(Link):
    """A server in a new actor, which has a scratch folder on its node."""

    def __init__(
        self, cluster: Cluster, server: type[Server], *, n_cpus: int, n_gpus: float = 0
    ) -> None:
        self._cluster, self._ray = cluster, cluster.ray
        options = {"scheduling_strategy": "SPREAD", "concurrency_groups": {"watch": 1}}
        with self._connected():
            actor_class = self._ray.remote(num_cpus=n_cpus, num_gpus=n_gpus, **options)(_RayHost)
            self._actor = actor_class.remote(server)
            self._node_id = _beside(self._actor.node_id)
        self._answer = self._probe = None
        self._progress, self._n_modules_sent, self._is_idle = LOADING, 0, False

    def send(self, message: Message, seconds: float) -> None:
        with self._connected():
            modules = self._cluster.stored_modules()[self._n_modules_sent :]
            self._n_modules_sent += len(modules)
            self._is_idle = False
            self._answer = self._actor.answer.remote(_to_arrays(message), *modules)

    def receive(self, seconds: float) -> Message | None:
        with self._connected(), contextlib.suppress(self._ray.exceptions.GetTimeoutError):
            arrays = self._ray.get(self._answer, timeout=seconds)
            self._is_idle = True
            return _from_arrays(arrays)
        return None

    def progress(self) -> int:
        with self._connected(), contextlib.suppress(self._ray.exceptions.GetTimeoutError):
            if self._probe is not None:
                self._progress = self._ray.get(self._probe, timeout=0)
            self._probe = _beside(self._actor.progress)
        return self._progress

    def request_snapshot(self) -> None:
        with self._connected():
            _beside(self._actor.request_snapshot)

    def call_in_scratch(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function(scratch_folder, *arguments)` on the node, even if the server is busy."""
        with self._connected():
            return self._ray.get(_beside(self._actor.call_in_scratch, function, *arguments))

    def check_machine(self) -> None:
        """A task that is bound to the node either runs, or fails once Ray gives the node up."""
        with self._connected(), contextlib.suppress(self._ray.exceptions.GetTimeoutError):
            strategy = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
            there = strategy(self._ray.get(self._node_id, timeout=_NODE_CHECK_SECONDS), soft=False)
            task = self._ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there)
            self._ray.get(task(lambda: None).remote(), timeout=_NODE_CHECK_SECONDS)

    def end(self, seconds: float) -> None:
        # A busy actor may never answer. The next one on its node removes its folder.
        if self._is_idle:
            with contextlib.suppress(WorkerLostError, StorageError), self._connected():
                self._ray.get(_beside(self._actor.remove_scratch), timeout=_CLEANING_SECONDS)
        with contextlib.suppress(WorkerLostError), self._connected():
            self._ray.kill(self._actor)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        # After a shutdown, any call would make Ray start a cluster by itself.
        if not self._ray.is_initialized():
            raise WorkerLostError("Ray was shut down")
        try:
            yield
        except self._ray.exceptions.RayError as error:
            if isinstance(error, self._ray.exceptions.RayTaskError) and isinstance(
                error.cause, OSError
            ):
                raise StorageError(f"A Ray node cannot use its disk: {error.cause}") from None
            raise WorkerLostError(" ".join(str(error).split())) from None


def _beside(method: Any, *arguments: Any) -> Any:
    """Start an actor's method without queueing it behind `answer`."""
    return method.options(concurrency_group="watch").remote(*arguments)


def _to_arrays(message: Message) -> list[np.ndarray]:
    """Ray moves arrays through its object store without pickling them."""
    return [np.frombuffer(part, np.uint8) for part in message]


def _from_arrays(arrays: list[np.ndarray]) -> Message:
    """Copies, since the store's memory is read-only and stays pinned while it is in use."""
    return [bytearray(array.data) for array in arrays]
