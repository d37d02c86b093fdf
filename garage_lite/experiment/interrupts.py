"""Turns signals into requests that are met between epochs, where the run can be resumed."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

#: Asks for a snapshot. Windows has no such signal.
SNAPSHOT_SIGNAL: signal.Signals | None = getattr(signal, "SIGUSR1", None)


class Interrupts:
    """The first signal is noted for the end of the epoch. A second Ctrl-C takes effect at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.wants_snapshot = False

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        self.received, self.wants_snapshot = None, False
        usual = [(signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL)]
        if SNAPSHOT_SIGNAL is not None:
            usual += [(SNAPSHOT_SIGNAL, signal.SIG_DFL), (SNAPSHOT_SIGNAL, signal.SIG_IGN)]
        # Handlers that the program set itself stay in charge.
        taken = [(number, old) for number, old in usual if signal.getsignal(number) == old]
        if threading.current_thread() is not threading.main_thread():
            taken = []
        for number, _ in taken:
            signal.signal(number, self._note)
        try:
            yield
        finally:
            for number, old in taken:
                signal.signal(number, old)  # type: ignore[arg-type]
        self.raise_if_received()

    def raise_if_received(self) -> None:
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received is not None:
            raise SystemExit(128 + self.received)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == SNAPSHOT_SIGNAL:
            self.wants_snapshot = True
            return
        is_repeated, self.received = self.received is not None, number
        if number == signal.SIGINT:
            if is_repeated:
                raise KeyboardInterrupt
            # Not `print`, which the signal may have interrupted.
            os.write(2, b"\nStopping after this epoch. Press Ctrl-C again to stop now.\n")
