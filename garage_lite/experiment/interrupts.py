"""Delays Ctrl-C and SIGTERM until the epoch ends, where a snapshot can be taken."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TypeAlias

from garage_lite.core import signals

_Handler: TypeAlias = Callable[[int, FrameType | None], object] | signal.Handlers


class Interrupts:
    """The first signal is noted for the end of the epoch. A second Ctrl-C takes effect at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.wants_snapshot = False

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """In this scope, signals are only recorded. A stop still due is raised at its end."""
        self.received = None
        self.wants_snapshot = False
        usual: dict[int, _Handler] = {
            signal.SIGINT: signal.default_int_handler,
            signal.SIGTERM: signal.SIG_DFL,
        }
        # Handlers that the program set itself stay in charge.
        taken = [number for number, handler in usual.items() if signal.getsignal(number) == handler]
        if threading.current_thread() is not threading.main_thread():
            taken = []
        for number in taken:
            signal.signal(number, self._on_signal)
        try:
            with signals.calling_on_sigusr1(self._note_snapshot_request):
                yield
        finally:
            for number in taken:
                signal.signal(number, usual[number])
        self.raise_if_received()

    def raise_if_received(self) -> None:
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received is not None:
            raise SystemExit(128 + self.received)

    def _note_snapshot_request(self) -> None:
        self.wants_snapshot = True

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        is_repeated = self.received is not None
        self.received = number
        if number == signal.SIGINT:
            if is_repeated:
                raise KeyboardInterrupt
            # Not `print`, which the signal may have interrupted.
            os.write(2, b"\nStopping after this epoch. Press Ctrl-C again to stop now.\n")
