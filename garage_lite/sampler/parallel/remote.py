"""The near end: a sampler's handle on one worker."""

import abc
import contextlib
import os
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from garage_lite.core import GarageLiteError
from garage_lite.sampler.parallel.host import LOADING
from garage_lite.sampler.parallel.messages import Message, Reply, Request, Setup, pack, unpack
from garage_lite.sampler.parallel.policy_copy import Original

_LOADING_SECONDS = 300.0
_CLOSING_SECONDS = 5.0


class WorkerError(GarageLiteError, RuntimeError):
    """A worker raised an exception, hung, or died too often."""


class WorkerLostError(Exception):
    """A worker's process is gone. The message says how it ended."""


class Link(abc.ABC):
    """A way to a `Server`. It carries one request at a time, and may raise `WorkerLostError`."""

    @abc.abstractmethod
    def send(self, message: Message, seconds: float) -> None:
        """Raises `TimeoutError` if this message, or its answer, gets stuck on the way so long."""

    @abc.abstractmethod
    def receive(self, seconds: float) -> Message | None:
        """The answer, if it comes in time."""

    @abc.abstractmethod
    def progress(self) -> int:
        """The host's progress as last seen. It never waits."""

    @abc.abstractmethod
    def request_snapshot(self) -> None:
        """Call the server's `request_snapshot`, even if it is busy. It never waits."""

    @abc.abstractmethod
    def end(self, seconds: float) -> None:
        """Give the process so long to exit, and then kill it."""

    def check_machine(self) -> None:  # noqa: B027
        """Raise `WorkerLostError` if the server is silent because its machine is gone."""


class Remote:
    """A handle on a `Server`, under the name by which errors and warnings call it."""

    def __init__(self, name: str, timeout: float) -> None:
        self.name, self._timeout = name, timeout
        self._link: Any = None
        self._setup: Setup | None = None
        self._policy: Original | None = None
        self._is_busy = False

    @property
    def is_running(self) -> bool:
        return self._link is not None

    def start(self, link: Link, setup: Setup | None = None) -> None:
        self._link, self._setup, self._policy, self._is_busy = link, setup, None, False

    def send(self, method: str, arguments: dict[str, Any], policy: Original | None = None) -> None:
        update = None if policy is None else policy.update_from(self._policy)
        message = pack(Request(method, arguments, self._setup, update))
        seconds = max(self._timeout, _LOADING_SECONDS) if self._setup else self._timeout
        self._policy = None if method == "set_state" else policy or self._policy
        self._setup, self._is_busy = None, True
        try:
            with contextlib.suppress(WorkerLostError):  # `receive` will find it out too.
                self._link.send(message, seconds)
        except TimeoutError:
            raise self._hung(seconds) from None

    def receive(self, meanwhile: Callable[[], None] = lambda: None) -> Any:
        """`meanwhile` is called about once a second until the answer comes."""
        reply: Reply = unpack(self._wait(meanwhile))
        self._is_busy = False
        for text, category in reply.warnings:
            warnings.warn(f"{self.name}: {text}", category, stacklevel=2)
        if (failure := reply.failure) is None:
            return reply.result
        if failure.kind is None:
            raise WorkerError(f"{self.name} failed.\n\n{failure.traceback}")
        error = failure.kind(f"{self.name}: {failure.text}")
        error.add_note(f"\nIn the worker:\n{failure.traceback}")
        raise error

    def call(self, method: str, **arguments: Any) -> Any:
        self.send(method, arguments)
        return self.receive()

    def request_snapshot(self) -> None:
        if (link := self._link) is not None:
            with contextlib.suppress(WorkerLostError):  # `receive` will find it out too.
                link.request_snapshot()

    def kill(self, after: float = 0.0) -> None:
        link, self._link = self._link, None
        if link is not None:
            link.end(after)

    def _wait(self, meanwhile: Callable[[], None]) -> Message:
        # Waits are added up, and no clock is read, so that time spent suspended does not count.
        pause, waited, seen = min(self._timeout / 10, 1.0), 0.0, None
        try:
            while (message := self._link.receive(pause)) is None:
                meanwhile()
                progress = self._link.progress()
                waited, seen = waited + pause if progress == seen else 0.0, progress
                if progress == LOADING and waited >= max(self._timeout, _LOADING_SECONDS):
                    raise WorkerError(
                        f"{self.name} timed out: it was not ready after {waited:.0f} s. Check that "
                        "its parts can be made there and that there is room for them, or raise the "
                        "timeout."
                    )
                if progress != LOADING and waited >= self._timeout:
                    self._link.check_machine()
                    raise TimeoutError
        except TimeoutError:
            raise self._hung(self._timeout) from None
        return message

    def _hung(self, seconds: float) -> WorkerError:
        return WorkerError(
            f"{self.name} timed out: it gave no answer for {seconds:g} s. If it is only slow, "
            "raise the timeout."
        )


class RemoteWorker(Remote):
    """One place in a sampler, held by one process after another.

    Attributes:
        n_restarts: How often its episodes were lost.
        n_deaths: How often that was because its process died.
    """

    def __init__(self, index: int, envs: range, timeout: float) -> None:
        span = f"env {envs[0]}" if len(envs) == 1 else f"envs {envs[0]} to {envs[-1]}"
        super().__init__(f"Worker {index} ({span})", timeout)
        self.index, self.envs = index, envs
        self.n_restarts = self.n_deaths = 0

    def _hung(self, seconds: float) -> WorkerError:
        return WorkerError(
            f"{self.name} timed out: it took no step for {seconds:g} s. Its env or the policy "
            "hangs; if they are only slow, raise the sampler's timeout."
        )


def stop(workers: Sequence[Remote], owner: int) -> None:
    """End the workers, letting the idle ones close their envs. `owner` is the process id."""
    if os.getpid() != owner:  # A fork has copies of the handles.
        return
    idle = [w for w in workers if w.is_running and not w._is_busy and w._setup is None]
    deadline = time.monotonic() + _CLOSING_SECONDS
    try:
        for worker in idle:
            with contextlib.suppress(WorkerError):
                worker.send("close", {})
        for worker in idle:
            with contextlib.suppress(WorkerLostError, TimeoutError):
                worker._link.receive(max(deadline - time.monotonic(), 0))
            worker.kill(after=max(deadline - time.monotonic(), 0))
    finally:
        for worker in workers:
            worker.kill()
