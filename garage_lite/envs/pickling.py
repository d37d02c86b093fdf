"""Pickles of other people's objects that refuse to lose state silently."""

import functools
import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from garage_lite.core import StateError


def dump(value: Any, anchors: Sequence[Any] = ()) -> np.ndarray:
    """A pickle as a uint8 array. References to the anchors are stored as their positions."""
    positions = {id(anchor): i for i, anchor in enumerate(anchors) if anchor is not None}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, obj: Any) -> int | None:
            position = positions.get(id(obj))
            if position is None and loses_state(type(obj)):
                raise pickle.PicklingError(f"a {type(obj).__name__} loses its state when pickled")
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


def load(data: np.ndarray, anchors: Sequence[Any] = ()) -> Any:
    """What `dump` stored, with its references pointing to these anchors."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return anchors[position]

    try:
        return Unpickler(io.BytesIO(data.tobytes())).load()
    except Exception as error:
        raise StateError(f"This env state cannot be read: {error!r}.") from error


@functools.lru_cache(maxsize=1024)
def loses_state(cls: Any) -> bool:
    """Whether its pickle holds only constructor arguments, or a pointer into a simulator."""
    if any(str(base.__module__).startswith("Box2D") for base in cls.__mro__):
        return True
    owner = next(base for base in cls.__mro__ if "__getstate__" in vars(base))
    return owner.__name__ == "EzPickle"
