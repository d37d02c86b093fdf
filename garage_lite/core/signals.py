"""Handles SIGINT, SIGTERM and SIGUSR1, which a terminal or a scheduler sends to a whole job."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

# Windows has no SIGUSR1.
_JOB_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


def leave_to_parent() -> None:
    """Make a worker ignore these signals, since its parent decides when to save and to stop."""
    for number in _JOB_SIGNALS:
        signal.signal(number, lambda *_: None)  # An env's own children would inherit SIG_IGN.


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """Block these signals. A process started in this scope gets none until `let_through`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _JOB_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def let_through() -> None:
    """Unblock the signals in a process that was started under `held_back`."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _JOB_SIGNALS)


def outlast_sigusr1() -> None:
    """Ignore SIGUSR1 for now. It asks for a snapshot, and must not kill a job that is starting."""
    if sys.platform != "win32":
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)


@contextlib.contextmanager
def calling_on_sigusr1(function: Callable[[], None]) -> Iterator[None]:
    """Call the function on SIGUSR1 in this scope, unless the program has its own handler."""
    with contextlib.ExitStack() as cleanup:
        if (
            sys.platform != "win32"
            and threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGUSR1) in (signal.SIG_DFL, signal.SIG_IGN)
        ):
            before = signal.signal(signal.SIGUSR1, lambda *_: function())
            cleanup.callback(signal.signal, signal.SIGUSR1, before)
        yield
