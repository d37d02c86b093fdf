"""Applies an algorithm's `init_from`, once, and only to an algorithm that is new."""

import weakref

from garage_lite.algos.trainable import AlgorithmLike, as_trainable
from garage_lite.core.errors import warn_caller
from garage_lite.experiment.warm_start import init_from

# The algorithms that have their starting weights, by id, since some cannot be hashed.
_started: weakref.WeakValueDictionary[int, AlgorithmLike] = weakref.WeakValueDictionary()


def load_once(algo: AlgorithmLike) -> None:
    """Apply `algo.init_from`, unless the algorithm was set up before or was restored."""
    if not _needs_starting_weights(algo):
        return
    trainable = as_trainable(algo)
    if trainable.count_gradient_steps():  # For example, it is a copy of a trained algorithm.
        warn_caller(f"This {type(algo).__name__} has trained already, so init_from is not applied.")
    elif trainable.init_from is not None:
        init_from(algo, trainable.init_from)
    mark_as_started(algo)


def mark_as_started(algo: AlgorithmLike) -> None:
    if _needs_starting_weights(algo):
        _started[id(algo)] = algo


def _needs_starting_weights(algo: AlgorithmLike) -> bool:
    source = as_trainable(algo).init_from
    # A user's older subclass may have a method named `init_from`, which is not this setting.
    return source is not None and not callable(source) and id(algo) not in _started
