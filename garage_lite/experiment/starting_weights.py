"""Applies an algorithm's `init_from`, once, and only to an algorithm that is new."""

import weakref
from typing import Any

from garage_lite.algos.trainable import as_trainable
from garage_lite.core.errors import warn_caller
from garage_lite.experiment.warm_start import init_from

# The algorithms that have their starting weights, by id, since some cannot be hashed.
_started: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def load_once(algo: Any) -> None:
    """It does nothing for an algorithm that was set up before, or restored."""
    if not _is_waiting(algo):
        return
    trainable = as_trainable(algo)
    if trainable.count_gradient_steps():  # As a copy of a trained one has.
        warn_caller(f"This {type(algo).__name__} has trained already, so init_from is not applied.")
    elif trainable.init_from is not None:
        init_from(algo, trainable.init_from)
    mark_as_started(algo)


def mark_as_started(algo: Any) -> None:
    if _is_waiting(algo):
        _started[id(algo)] = algo


def _is_waiting(algo: Any) -> bool:
    source = as_trainable(algo).init_from
    # A subclass that is older than this setting may have a method of its name.
    return source is not None and not callable(source) and id(algo) not in _started
