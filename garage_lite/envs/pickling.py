"""Pickles of other people's objects that refuse to lose state silently."""

import functools
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite.core import StateError, pickling
from garage_lite.core.stored_code import ChangedCodeError


class _LossError(pickle.PicklingError):
    pass


def dump(value: Any, anchors: Sequence[Any] = ()) -> np.ndarray:
    """A pickle as a uint8 array. References to the anchors are stored as their positions."""
    positions = {id(anchor): i for i, anchor in enumerate(anchors) if anchor is not None}

    def refer(inner: Any) -> int | None:
        position = positions.get(id(inner))
        if position is None and loses_state(inner):
            raise _LossError(f"a {type(inner).__name__} loses its state when pickled")
        return position

    # What a changed constructor sets in an env's parts is kept by `changes`.
    return np.frombuffer(pickling.dumps(value, refer, note_constructors=False), np.uint8)


def can_dump(value: Any, anchors: Sequence[Any] = ()) -> bool:
    try:
        dump(value, anchors)
    except Exception:  # An object's own pickling code may raise anything.
        return False
    return True


def holds_lossy_part(value: Any, anchors: Sequence[Any] = ()) -> bool:
    """Whether a pickle of the value would silently lose the state of something inside it."""
    try:
        dump(value, anchors)
    except Exception as error:
        return isinstance(error, _LossError)
    return False


def load(data: np.ndarray, anchors: Sequence[Any] = ()) -> Any:
    """What `dump` stored, with its references pointing to these anchors."""
    try:
        return pickling.load(data, anchors.__getitem__)
    except ChangedCodeError:
        raise
    except Exception as error:
        raise StateError(f"This env state cannot be read: {error!r}.") from error


def loses_state(value: Any) -> bool:
    """Whether its pickle holds only constructor arguments, or a pointer into a simulator."""
    return _class_loses_state(value.__class__)


@functools.lru_cache(maxsize=1024)
def _class_loses_state(cls: Any) -> bool:
    if any(str(base.__module__).startswith("Box2D") for base in cls.__mro__):
        return True
    owner = next(base for base in cls.__mro__ if "__getstate__" in vars(base))
    return owner.__name__ == "EzPickle"
