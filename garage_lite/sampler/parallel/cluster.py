"""Workers as actors on a Ray cluster."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from garage_lite.core import ConfigError, configurable
from garage_lite.core.errors import import_extra
from garage_lite.sampler.parallel.base import ParallelSampler
from garage_lite.sampler.parallel.host import LOADING, Host, Server
from garage_lite.sampler.parallel.messages import Message
from garage_lite.sampler.parallel.remote import Link, WorkerLostError


@configurable
class RaySampler(ParallelSampler):
    """Steps its envs in Ray actors. Every node needs garage_lite and the env's packages.

    Attributes:
        address: The cluster to join if `ray.init` has not been called. By default it is the one
            in `RAY_ADDRESS`, or else the one running on this machine. Only "local" starts one.
    """

    address: str | None = None

    def _new_links(self, count: int) -> Iterator[Link]:
        ray = join_cluster(self.address)
        # A reservation that the cluster cannot meet would wait for ever.
        n_cpus = 1 if ray.available_resources().get("CPU", 0) >= count else 0
        return (ray_link(Host, n_cpus=n_cpus) for _ in range(count))


def ray_link(server: type[Server], *, n_cpus: int) -> Link:
    """A server in a new actor, on the cluster that has been joined."""
    ray = import_extra("ray", "ray")
    options = {"scheduling_strategy": "SPREAD", "concurrency_groups": {"watch": 1}}
    return _RayLink(ray, ray.remote(num_cpus=n_cpus, **options)(_RayHost).remote(server))


def join_cluster(address: str | None) -> Any:
    """Returns the `ray` module. A cluster that is joined already stays."""
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        return ray
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address or "auto")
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
    def __init__(self, server: type[Server]) -> None:
        self._progress = [LOADING]
        self._host = server(self._progress)

    def answer(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        return _to_arrays(self._host.answer(_from_arrays(arrays)))

    def progress(self) -> int:
        """It runs in a thread of its own, beside `answer`."""
        return self._progress[0]


class _RayLink(Link):
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor
        self._answer = self._probe = None
        self._progress = LOADING

    def send(self, message: Message, seconds: float) -> None:
        with self._connected():
            self._answer = self._actor.answer.remote(_to_arrays(message))

    def receive(self, seconds: float) -> Message | None:
        with self._connected(), contextlib.suppress(self._ray.exceptions.GetTimeoutError):
            return _from_arrays(self._ray.get(self._answer, timeout=seconds))
        return None

    def progress(self) -> int:
        with self._connected(), contextlib.suppress(self._ray.exceptions.GetTimeoutError):
            if self._probe is not None:
                self._progress = self._ray.get(self._probe, timeout=0)
            self._probe = self._actor.progress.options(concurrency_group="watch").remote()
        return self._progress

    def end(self, seconds: float) -> None:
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
            raise WorkerLostError(" ".join(str(error).split())) from None


def _to_arrays(message: Message) -> list[np.ndarray]:
    """Ray moves arrays through its object store without pickling them."""
    return [np.frombuffer(part, np.uint8) for part in message]


def _from_arrays(arrays: list[np.ndarray]) -> Message:
    """Copies, since the store's memory is read-only and stays pinned while it is in use."""
    return [bytearray(array.data) for array in arrays]
