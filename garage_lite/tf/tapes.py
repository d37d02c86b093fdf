"""Makes gradient tapes, and pauses them for `no_grad`."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

from garage_lite.tf import internals

# The tapes of `new_tape` that are recording. None under `paused`.
_tapes: contextvars.ContextVar[tuple[tf.GradientTape, ...] | None] = contextvars.ContextVar(
    "tapes", default=()
)


def is_recording() -> bool:
    """Whether gradients are on, which they are everywhere but under `paused`."""
    return _tapes.get() is not None


@contextlib.contextmanager
def paused() -> Iterator[None]:
    with internals.recording(False, _tapes.get() or ()), _with_tapes(None):
        yield


@contextlib.contextmanager
def new_tape() -> Iterator[tf.GradientTape]:
    """A tape that records even under `paused`, where it would otherwise give zero gradients."""
    with (
        contextlib.nullcontext() if is_recording() else internals.recording(True, ()),
        tf.GradientTape(watch_accessed_variables=False) as tape,
        _with_tapes((*(_tapes.get() or ()), tape)),
    ):
        yield tape


@contextlib.contextmanager
def _with_tapes(tapes: tuple[tf.GradientTape, ...] | None) -> Iterator[None]:
    token = _tapes.set(tapes)
    try:
        yield
    finally:
        _tapes.reset(token)
