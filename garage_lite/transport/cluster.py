"""Runs a `Server` as an actor on a Ray cluster."""

import contextlib
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import import_extra
from garage_lite.core.resources import count_cores
from garage_lite.transport.messages import Message
from garage_lite.transport.remote import Link, WorkerLostError
from garage_lite.transport.scratch import ScratchFolder
from garage_lite.transport.server import LOADING, Server
from garage_lite.transport.user_modules import PackedModule, UserModules

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorMethod

_T = TypeVar("_T")

_CLEANING_SECONDS = 5.0
_NODE_CHECK_SECONDS = 300.0  # Longer than Ray takes to declare a silent node dead.
#: Ray divides a GPU into at most so many parts.
GPU_PARTS = 10_000


def is_gpu(device: object) -> bool:
    """Whether a device, such as "cuda:1" or "GPU:0", needs a GPU to be reserved for its actor."""
    return str(device).lower().startswith(("cuda", "gpu"))


class Cluster:
    """Joins a Ray cluster, and stores the user's modules there for the nodes that lack them.

    Attributes:
        ray: The `ray` module, which is an optional dependency.
    """

    def __init__(self, address: str | None, modules: UserModules) -> None:
        self.ray = join_cluster(address)
        self._modules = modules
        self._stored: dict[str, ObjectRef] = {}
        self._lock = threading.Lock()
        self.add_modules_named_in(str([spec.entry_point for spec in gymnasium.registry.values()]))

    def add_modules_named_in(self, text: str) -> None:
        with self._lock:
            self._modules.add_named_in(text)

    def gpu_share(self, n_actors: int, wanted: float | None, fix: str) -> float:
        """The GPUs that each actor is to reserve: `wanted`, or else an equal share of them all.

        Raises:
            ConfigError: If the actors do not fit, and so would wait for ever. The message ends
                with the advice in `fix`.
        """
        counts = [
            int(node["Resources"].get("GPU", 0)) for node in self.ray.nodes() if node["Alive"]
        ]
        actors_per_gpu = math.ceil(n_actors / max(sum(counts), 1))
        parts = round(wanted * GPU_PARTS) if wanted else GPU_PARTS // actors_per_gpu
        if parts < GPU_PARTS:  # A fraction must lie on one GPU, and whole ones on one node.
            n_places = sum(counts) * (GPU_PARTS // parts)
        else:
            n_places = sum(count * GPU_PARTS // parts for count in counts)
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
        return parts / GPU_PARTS

    def stored_modules(self) -> "list[ObjectRef]":
        """References to the modules in Ray's object store. The list only ever grows."""
        with self._lock:
            for name, module in self._modules.packed().items():
                if name not in self._stored:
                    self._stored[name] = self.ray.put(module)
            return list(self._stored.values())


def join_cluster(address: str | None) -> ModuleType:
    """Connect to a cluster, unless Ray is connected already, and return the `ray` module."""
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


class _ServerActor:
    """The Ray actor that holds the server. Its other methods can run while `answer` is busy."""

    def __init__(self, server: type[Server]) -> None:
        self._progress = [LOADING]
        self._server = server(self._progress)
        self._scratch = ScratchFolder()

    def answer(self, arrays: list[np.ndarray], *modules: PackedModule) -> list[np.ndarray]:
        for module in modules:
            module.install(self._scratch.path / "modules")
        return _to_arrays(self._server.answer(_from_arrays(arrays)))

    def progress(self) -> int:
        return self._progress[0]

    def request_snapshot(self) -> None:
        self._server.request_snapshot()

    def node_id(self) -> str:
        return str(import_extra("ray", "ray").get_runtime_context().get_node_id())

    def call_in_scratch(self, function: Callable[..., _T], *arguments: object) -> _T:
        return function(self._scratch.path, *arguments)

    def remove_scratch(self) -> None:
        self._scratch.remove()


class RayLink(Link):
    """Starts a server in a new Ray actor, which has a scratch folder on its node."""

    def __init__(
        self, cluster: Cluster, server: type[Server], *, n_cpus: int, n_gpus: float = 0
    ) -> None:
        self._cluster, self._ray = cluster, cluster.ray
        options = {"scheduling_strategy": "SPREAD", "concurrency_groups": {"watch": 1}}
        with self._connected():
            actor_class = self._ray.remote(num_cpus=n_cpus, num_gpus=n_gpus, **options)(
                _ServerActor
            )
            self._actor = actor_class.remote(server)
            self._node_id = _start_concurrently(self._actor.node_id)
        self._answer: ObjectRef | None = None
        self._progress_query: ObjectRef | None = None
        self._progress = LOADING
        self._n_modules_sent = 0
        self._is_idle = False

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
            if self._progress_query is not None:
                self._progress = self._ray.get(self._progress_query, timeout=0)
            self._progress_query = _start_concurrently(self._actor.progress)
        return self._progress

    def request_snapshot(self) -> None:
        with self._connected():
            _start_concurrently(self._actor.request_snapshot)

    def call_in_scratch(self, function: Callable[..., _T], *arguments: object) -> _T:
        """Call `function(scratch_folder, *arguments)` on the node, even if the server is busy."""
        with self._connected():
            return self._ray.get(
                _start_concurrently(self._actor.call_in_scratch, function, *arguments)
            )

    def check_machine(self) -> None:
        """Run an empty task on the actor's node. It fails once Ray declares the node dead."""
        with self._connected(), contextlib.suppress(self._ray.exceptions.GetTimeoutError):
            strategy = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
            there = strategy(self._ray.get(self._node_id, timeout=_NODE_CHECK_SECONDS), soft=False)
            task = self._ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there)
            self._ray.get(task(lambda: None).remote(), timeout=_NODE_CHECK_SECONDS)

    def end(self, seconds: float) -> None:
        # A busy actor may never answer, so its folder is left for the next actor there to remove.
        if self._is_idle:
            with contextlib.suppress(WorkerLostError, StorageError), self._connected():
                self._ray.get(
                    _start_concurrently(self._actor.remove_scratch), timeout=_CLEANING_SECONDS
                )
        with contextlib.suppress(WorkerLostError), self._connected():
            self._ray.kill(self._actor)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        """A scope that turns Ray's errors into this library's."""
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


def _start_concurrently(method: "ActorMethod", *arguments: object) -> "ObjectRef":
    """Start an actor's method without queueing it behind `answer`."""
    return method.options(concurrency_group="watch").remote(*arguments)


def _to_arrays(message: Message) -> list[np.ndarray]:
    """Ray moves arrays through its object store without pickling them."""
    return [np.frombuffer(part, np.uint8) for part in message]


def _from_arrays(arrays: list[np.ndarray]) -> Message:
    """Copy the arrays, whose memory in Ray's store is read-only and is pinned while in use."""
    return [bytearray(array.data) for array in arrays]
