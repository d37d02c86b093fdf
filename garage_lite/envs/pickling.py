"""Pickles other people's objects, and raises an error where a pickle would silently lose state."""

import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from garage_lite.core import StateError, pickling
from garage_lite.core.stored_code import ChangedCodeError
from garage_lite.envs import views
from garage_lite.envs.contents import Route


class _LossError(pickle.PicklingError):
    """The value holds an object whose pickle would leave out its state."""


def dump(
    value: object,
    anchors: Sequence[object] = (),
    landmarks: Callable[[list[np.ndarray]], views.Landmarks] | None = None,
) -> np.ndarray:
    """Pickle a value into a uint8 array. Arrays that share memory will share it when loaded.

    Args:
        anchors: Objects that stay out of the pickle. A reference to one is stored as its position.
        landmarks: Gives the arrays outside the pickle that some of these arrays may be views of.
    """
    positions = {id(anchor): i for i, anchor in enumerate(anchors) if anchor is not None}
    arrays: dict[int, np.ndarray] = {}
    places: dict[int, views.Place] = {}

    def refer(inner: object) -> int | views.Place | None:
        position = positions.get(id(inner))
        if position is None and type(inner) is np.ndarray:
            arrays[id(inner)] = inner
            return places.get(id(inner))
        if position is None and loses_state(inner):
            raise _LossError(f"a {type(inner).__name__} loses its state when pickled")
        return position

    # A changed constructor needs no warning here, because `changes` keeps the values that it sets.
    data = pickling.dumps(value, refer, note_constructors=False)
    found = list(filter(views.can_be_placed, arrays.values()))
    places.update(views.places(found, landmarks(found) if landmarks and found else ()))
    if places:  # The first pickle only served to find the arrays.
        data = pickling.dumps(value, refer, note_constructors=False)
    return np.frombuffer(data, np.uint8)


def can_dump(value: object, anchors: Sequence[object] = ()) -> bool:
    try:
        dump(value, anchors)
    except Exception:  # An object's own pickling code may raise anything.
        return False
    return True


def holds_lossy_part(value: object, anchors: Sequence[object] = ()) -> bool:
    """Whether a pickle of the value would silently lose the state of something inside it."""
    try:
        dump(value, anchors)
    except Exception as error:
        return isinstance(error, _LossError)
    return False


def load(
    data: np.ndarray,
    anchors: Sequence[object] = (),
    find_landmark: Callable[[Route], object] | None = None,
) -> Any:
    """Load what `dump` stored, and point its references to these anchors and landmarks."""
    arrays: dict[int, tuple[views.Place, np.ndarray]] = {}

    def resolve(key: int | views.Place) -> object:
        if isinstance(key, int):
            return anchors[key]
        if id(key) not in arrays:  # An array that was held twice is one array again.
            arrays[id(key)] = key, views.array_at(key, find_landmark)
        return arrays[id(key)][1]

    try:
        return pickling.load(data, resolve)
    except ChangedCodeError:
        raise
    except Exception as error:
        raise StateError(f"This env state cannot be read: {error!r}.") from error


def loses_state(value: object) -> bool:
    """Whether a value pickles as only its constructor's arguments, or a pointer into Box2D."""
    cls: type = value.__class__
    return _class_loses_state(cls)


@functools.lru_cache(maxsize=1024)
def _class_loses_state(cls: type) -> bool:
    if any(str(base.__module__).startswith("Box2D") for base in cls.__mro__):
        return True
    owner = next(base for base in cls.__mro__ if "__getstate__" in vars(base))
    return owner.__name__ == "EzPickle"
