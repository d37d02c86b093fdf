"""The signals that a terminal or a scheduler may send to every process of a job."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

# Windows has no SIGUSR1.
_JOB_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


def leave_to_parent() -> None:
    """Make a worker outlast them, since its parent decides when to save and to stop."""
    for number in _JOB_SIGNALS:
        signal.signal(number, lambda *_: None)  # An env's own children would inherit SIG_IGN.


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """A process that is started in this scope gets none of them until it calls `let_through`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _JOB_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def let_through() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _JOB_SIGNALS)


def outlast_sigusr1() -> None:
    """It asks for a snapshot, so it must not end a job that is still starting."""
    if sys.platform != "win32":
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)


@contextlib.contextmanager
def calling_on_sigusr1(function: Callable[[], None]) -> Iterator[None]:
    """A handler that the program set itself stays in charge."""
    with contextlib.ExitStack() as cleanup:
        if (
            sys.platform != "win32"
            and threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGUSR1) in (signal.SIG_DFL, signal.SIG_IGN)
        ):
            before = signal.signal(signal.SIGUSR1, lambda *_: function())
            cleanup.callback(signal.signal, signal.SIGUSR1, before)
        yield
