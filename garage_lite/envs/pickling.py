"""Pickles of other people's objects that refuse to lose state silently."""

import functools
import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from garage_lite.core import StateError


class _LossError(pickle.PicklingError):
    pass


def dump(value: Any, anchors: Sequence[Any] = ()) -> np.ndarray:
    """A pickle as a uint8 array. References to the anchors are stored as their positions."""
    positions = {id(anchor): i for i, anchor in enumerate(anchors) if anchor is not None}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, obj: Any) -> int | None:
            position = positions.get(id(obj))
            if position is None and loses_state(obj):
                raise _LossError(f"a {type(obj).__name__} loses its state when pickled")
            return position

    file = io.BytesIO()
    Pickler(file).dump(value)
    return np.frombuffer(file.getbuffer(), np.uint8)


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

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return anchors[position]

    try:
        return Unpickler(io.BytesIO(data.tobytes())).load()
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
