"""Runs a `Server` in a child process on this machine.

`multiprocessing` is not used. Its spawn method runs the user's script again in every child, with
the frameworks that it imports, and its fork method hangs once the process has run TensorFlow.
"""

import contextlib
import mmap
import os
import pkgutil
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from typing import BinaryIO

from garage_lite.core import signals
from garage_lite.transport.messages import Message
from garage_lite.transport.remote import Link, WorkerLostError
from garage_lite.transport.server import ONE_THREAD, Server

# What the child runs. Its arguments are the server's class, three file descriptors, and then the
# parent's `sys.path`. They are removed from `sys.argv`, where an env might look for its own.
_PROGRAM = (
    "import sys; server, *descriptors = sys.argv[1:5]; "
    "sys.path[:] = sys.argv[5:]; del sys.argv[1:]; "
    f"from {__name__} import serve; serve(server, *map(int, descriptors))"
)
_NUMBER = struct.Struct("q")


class ProcessLink(Link):
    """Starts a server in a child process, and talks to it through a socket.

    The child leads a process group of its own, so whatever it starts is killed along with it. That
    also happens if this process dies, which closes a pipe: the *lifeline*.
    """

    def __init__(self, server: type[Server]) -> None:
        self._socket, childs_socket = socket.socketpair()
        self._lifeline, childs_lifeline = _pipe()
        with (
            childs_socket,
            childs_lifeline,
            tempfile.TemporaryFile() as counter,
            signals.held_back(),
        ):
            counter.truncate(_NUMBER.size)
            self._progress = _shared_counter(counter.fileno())
            descriptors = childs_socket.fileno(), childs_lifeline.fileno(), counter.fileno()
            server_name = f"{server.__module__}:{server.__name__}"
            arguments = map(str, (server_name, *descriptors, *sys.path))
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _PROGRAM, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env={**os.environ, **ONE_THREAD},
                start_new_session=True,
            )
        self._answers = select.poll()
        self._answers.register(self._socket, select.POLLIN)

    def send(self, message: Message, seconds: float) -> None:
        self._socket.settimeout(seconds)
        try:
            _write(self._socket, message)
        except ConnectionError:
            raise self._lost_error() from None

    def receive(self, seconds: float) -> Message | None:
        try:
            if self._answers.poll(1000 * seconds):
                return _read(self._socket)
        except (EOFError, ConnectionError):
            raise self._lost_error() from None
        if self._process.poll() is not None:  # A grandchild may be keeping the socket open.
            raise self._lost_error()
        return None

    def progress(self) -> int:
        return self._progress[0]

    def request_snapshot(self) -> None:
        self._process.send_signal(signal.SIGUSR1)

    def end(self, seconds: float) -> None:
        try:
            self._socket.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(seconds)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._lifeline.close()
            self._process.wait()

    def _lost_error(self) -> WorkerLostError:
        try:
            code = self._process.wait(1)
        except subprocess.TimeoutExpired:
            return WorkerLostError("it closed its connection")
        if code < 0:
            return WorkerLostError(f"signal {-code}, {signal.strsignal(-code)}")
        return WorkerLostError(f"exit code {code}")


def serve(server: str, connection: int, lifeline: int, counter: int) -> None:
    """The child's main function: build the server, and answer requests until the socket closes."""
    for descriptor in (connection, lifeline, counter):
        os.set_inheritable(descriptor, False)
    _die_with_parent(lifeline)
    host = pkgutil.resolve_name(server)(_shared_counter(counter))
    signals.leave_to_parent()
    signal.signal(signal.SIGUSR1, lambda *_: host.request_snapshot())
    signals.let_through()
    with socket.socket(fileno=connection) as parent, contextlib.suppress(EOFError, ConnectionError):
        while True:
            _write(parent, host.answer(_read(parent)))


def _die_with_parent(lifeline: int) -> None:
    """Kill this process group when the pipe's other end, which only the parent holds, closes."""
    if sys.platform == "linux":
        # The kernel does it, even while an env is stuck in native code that blocks all threads.
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    """The end for writing, and the end for reading."""
    reading, writing = os.pipe()
    return os.fdopen(writing, "wb"), os.fdopen(reading, "rb")


def _shared_counter(descriptor: int) -> memoryview:
    """One integer in a file that both processes map into their memory."""
    return memoryview(mmap.mmap(descriptor, _NUMBER.size)).cast("q")


def _write(connection: socket.socket, message: Message) -> None:
    """Send the number of parts, the size of each, and then the parts themselves."""
    header = struct.pack(f"{1 + len(message)}q", len(message), *map(len, message))
    for part in (header + message[0], *message[1:]):
        connection.sendall(part)


def _read(connection: socket.socket) -> Message:
    def take(size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (n_read := connection.recv_into(rest)):
                raise EOFError
            rest = rest[n_read:]
        return data

    (n_parts,) = _NUMBER.unpack(take(_NUMBER.size))
    return [take(size) for (size,) in _NUMBER.iter_unpack(take(n_parts * _NUMBER.size))]
