"""Turns signals into requests that are met between epochs, where the run can be resumed."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from garage_lite.core import signals


class Interrupts:
    """The first signal is noted for the end of the epoch. A second Ctrl-C takes effect at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.wants_snapshot = False

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        self.received, self.wants_snapshot = None, False
        usual = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
        # Handlers that the program set itself stay in charge.
        taken = [number for number, handler in usual.items() if signal.getsignal(number) == handler]
        if threading.current_thread() is not threading.main_thread():
            taken = []
        for number in taken:
            signal.signal(number, self._note)
        try:
            with signals.calling_on_sigusr1(self._note_snapshot_request):
                yield
        finally:
            for number in taken:
                signal.signal(number, usual[number])  # type: ignore[arg-type]
        self.raise_if_received()

    def raise_if_received(self) -> None:
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received is not None:
            raise SystemExit(128 + self.received)

    def _note_snapshot_request(self) -> None:
        self.wants_snapshot = True

    def _note(self, number: int, frame: FrameType | None) -> None:
        is_repeated, self.received = self.received is not None, number
        if number == signal.SIGINT:
            if is_repeated:
                raise KeyboardInterrupt
            # Not `print`, which the signal may have interrupted.
            os.write(2, b"\nStopping after this epoch. Press Ctrl-C again to stop now.\n")
