"""The caller's handle on a `Server` in another process."""

import abc
import contextlib
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from garage_lite.core import GarageLiteError
from garage_lite.transport.messages import Message, Reply, Request, pack, unpack
from garage_lite.transport.server import LOADING

#: The least time that a server gets to import and build things, however short the timeout.
LOADING_SECONDS = 300.0
_CLOSING_SECONDS = 5.0


class WorkerError(GarageLiteError, RuntimeError):
    """A worker raised an exception, hung, or died too often."""


class WorkerLostError(Exception):
    """A worker's process is gone. The message says how it ended."""


class Link(abc.ABC):
    """A connection to a `Server` in a new process, which carries one request at a time.

    Its methods raise `WorkerLostError` if the process is gone.
    """

    @abc.abstractmethod
    def send(self, message: Message, seconds: float) -> None:
        """Send a request. A transfer that stalls for so many seconds raises `TimeoutError`."""

    @abc.abstractmethod
    def receive(self, seconds: float) -> Message | None:
        """The reply, or None if it does not come within so many seconds."""

    @abc.abstractmethod
    def progress(self) -> int:
        """The latest known value of the server's progress counter. It never waits."""

    @abc.abstractmethod
    def request_snapshot(self) -> None:
        """Call the server's `request_snapshot`, even if it is busy. It never waits."""

    @abc.abstractmethod
    def end(self, seconds: float) -> None:
        """Give the process so many seconds to exit, and then kill it."""

    def check_machine(self) -> None:  # noqa: B027
        """Raise `WorkerLostError` if the server is silent because its machine is gone."""


class Remote:
    """Calls the methods of a `Server`, and raises its errors and warnings in this process.

    Args:
        name: What errors and warnings call the server, such as "Search worker 1".
        timeout: The seconds that the server may spend without reporting progress.
    """

    def __init__(self, name: str, timeout: float) -> None:
        self.name, self._timeout = name, timeout
        self._link: Link | None = None
        self._is_busy = False

    @property
    def is_running(self) -> bool:
        return self._link is not None

    @property
    def can_close(self) -> bool:
        """Whether the server is free to answer a request to `close`."""
        return self.is_running and not self._is_busy

    def start(self, link: Link) -> None:
        self._link = link
        self._is_busy = False

    def send(self, method: str, arguments: Mapping[str, object]) -> None:
        """Start a call without waiting for it. `receive` gives its result."""
        self._send_request(Request(method, arguments), self._timeout)

    def receive(self, meanwhile: Callable[[], None] = lambda: None) -> Any:
        """The result of the call that was sent. `meanwhile` runs about once a second until then."""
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

    def call(self, method: str, **arguments: object) -> Any:
        """Call a method of the server, and wait for its result."""
        self.send(method, arguments)
        return self.receive()

    def request_snapshot(self) -> None:
        if (link := self._link) is not None:
            with contextlib.suppress(WorkerLostError):  # `receive` will report the loss.
                link.request_snapshot()

    def kill(self, after: float = 0.0) -> None:
        """End the process, if it has not exited by itself after so many seconds."""
        link, self._link = self._link, None
        if link is not None:
            link.end(after)

    def _open_link(self) -> Link:
        if (link := self._link) is None:  # Another thread may call `kill` during a request.
            raise WorkerLostError("it was stopped")
        return link

    def _send_request(self, request: Request, seconds: float) -> None:
        message = pack(request)
        self._is_busy = True
        try:
            with contextlib.suppress(WorkerLostError):  # `receive` will report the loss.
                self._open_link().send(message, seconds)
        except TimeoutError:
            raise self._timeout_error(seconds) from None

    def _wait(self, meanwhile: Callable[[], None]) -> Message:
        # Pauses are added up, and no clock is read, so that time spent suspended does not count.
        pause = min(self._timeout / 10, 1.0)
        waited = 0.0
        last_progress = None
        try:
            while (message := self._open_link().receive(pause)) is None:
                meanwhile()
                progress = self._open_link().progress()
                waited = waited + pause if progress == last_progress else 0.0
                last_progress = progress
                if progress == LOADING and waited >= max(self._timeout, LOADING_SECONDS):
                    raise WorkerError(
                        f"{self.name} timed out: it was not ready after {waited:.0f} s. Check that "
                        "its parts can be made there and that there is room for them, or raise the "
                        "timeout."
                    )
                if progress != LOADING and waited >= self._timeout:
                    self._open_link().check_machine()
                    raise TimeoutError
        except TimeoutError:
            raise self._timeout_error(self._timeout) from None
        return message

    def _timeout_error(self, seconds: float) -> WorkerError:
        return WorkerError(
            f"{self.name} timed out: it gave no answer for {seconds:g} s. If it is only slow, "
            "raise the timeout."
        )


def stop(remotes: Sequence[Remote], owner_pid: int) -> None:
    """End the servers' processes. Idle servers first get a few seconds to run their `close`."""
    if os.getpid() != owner_pid:  # A forked child has copies of the handles, but owns no server.
        return
    idle = [remote for remote in remotes if remote.can_close]
    deadline = time.monotonic() + _CLOSING_SECONDS
    try:
        for remote in idle:
            with contextlib.suppress(WorkerError):
                remote.send("close", {})
        for remote in idle:
            with contextlib.suppress(WorkerLostError, TimeoutError):
                remote._open_link().receive(max(deadline - time.monotonic(), 0))
            remote.kill(after=max(deadline - time.monotonic(), 0))
    finally:
        for remote in remotes:
            remote.kill()
