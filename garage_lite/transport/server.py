"""The object in the other process, which answers requests."""

import os
import sys
import traceback
import warnings
from collections.abc import MutableSequence
from typing import TypeAlias

import threadpoolctl

from garage_lite.core import errors
from garage_lite.transport.messages import Failure, Message, Reply, Request, pack, unpack

#: Holds one number, at index 0, that the caller can read while the server is busy.
ProgressCounter: TypeAlias = MutableSequence[int] | memoryview

#: The progress of a server that is importing and building things, which may take long.
LOADING = 0

#: Environment variables that limit each numerical library to one thread.
ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
    ),
    "1",
)


class UrgentWarning(UserWarning):
    """A warning that a server prints at once, because its next reply may never come."""


class Server:
    """Answers requests by calling its own methods, which a subclass adds.

    It limits its process to one thread, and sends the process's warnings back with each reply.

    Args:
        progress: Changes while the work goes on, so that the caller can tell slow from hung.
    """

    def __init__(self, progress: ProgressCounter) -> None:
        self._progress = progress
        self._n_ticks = 0
        self._warnings: list[tuple[str, type[Warning]]] = []
        warnings.showwarning = self._keep_warning
        os.environ.update(ONE_THREAD)
        threadpoolctl.threadpool_limits(1)

    def answer(self, message: Message) -> Message:
        """The packed `Reply` to a packed `Request`. An exception becomes the reply's `failure`."""
        try:
            answer = pack(Reply(self._serve(unpack(message)), None, self._warnings))
        except Exception as error:
            ours = (base for base in type(error).__mro__ if base.__module__ == errors.__name__)
            failure = Failure(next(ours, None), str(error), traceback.format_exc())
            answer = pack(Reply(None, failure, self._warnings))
        self._warnings = []
        return answer

    def request_snapshot(self) -> None:
        """Ask a server that trains a run to save it. This may be called during a request."""

    def _serve(self, request: Request) -> object:
        self._report_progress()
        return getattr(self, request.method)(**request.arguments)

    def _report_progress(self) -> None:
        self._n_ticks += 1
        self._progress[0] = self._n_ticks

    def _keep_warning(
        self, message: Warning | str, category: type[Warning], *_: object, **__: object
    ) -> None:
        if category is UrgentWarning:
            print(f"Warning: {message}", file=sys.stderr, flush=True)
            return
        # A built-in category, so that the caller need import nothing to unpickle it.
        built_in = next(base for base in category.__mro__ if base.__module__ == "builtins")
        self._warnings.append((str(message), built_in))
