"""Copies and pickles of games that keep the position.

Many envs inherit from Gymnasium's `EzPickle`, which stores only the constructor's arguments, so a
plain copy of one starts anew. The picklers here store all of their attributes instead.
"""

import io
import pickle
import random
import types
from collections.abc import Hashable
from typing import Any, Self, TypeVar

import gymnasium
import numpy as np

from garage_lite.core import EnvSpec, StateError, pickling
from garage_lite.core.seeding import draw_seed
from garage_lite.envs.pickling import loses_state

_T = TypeVar("_T")
#: Objects that never change, so that a copy can share them with the original.
_UNCHANGING = (type, types.FunctionType, types.ModuleType, gymnasium.Space, EnvSpec)
_SEEDABLE = (np.random.RandomState, random.Random)
_PLACEHOLDER_RNG = np.random.default_rng(0)


def dump(value: object) -> bytes:
    """A pickle for another process."""
    return _Pickler().dumps(value)


def exact_copy(value: _T, rng: np.random.Generator | None = None) -> _T:
    """A deep copy. With `rng`, each random generator in the copy is `rng` or is seeded from it."""
    pickler = _SharingPickler(rng)
    return _SharingUnpickler(pickler.dumps(value), pickler.shared).load()


def state_key(value: object) -> Hashable | None:
    """A key that is equal only for objects in the same state, apart from their generators.

    It is None if the object cannot be pickled.
    """
    pickler = _SharingPickler(_PLACEHOLDER_RNG)
    try:
        data = pickler.dumps(value)
    except StateError:
        return None
    return data, tuple(map(id, pickler.shared))


class CopiedExactly:
    """Makes `copy.deepcopy` and `pickle` keep the position of the env that an object holds."""

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return exact_copy(self)

    def __reduce__(self) -> tuple[object, ...]:
        return pickling.loads, (dump(self),)


class _Pickler(pickling.CodePickler):
    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)

    def dumps(self, value: object) -> bytes:
        try:
            self.dump(value)
        except Exception as error:  # An object's own pickling code may raise anything.
            raise StateError(
                f"{getattr(value, 'name', 'The game')} cannot be copied ({error}). To play several "
                "at once, give generate_task a function that makes it. To search it, write it as "
                "a Game with a copy() of its own."
            ) from error
        return self._file.getvalue()

    def reducer_override(self, value: object) -> Any:
        kind = type(value)
        if str(kind.__module__).startswith("pygame"):  # Store None: envs make a new screen.
            return type(None), ()
        if isinstance(value, type) or not (isinstance(value, CopiedExactly) or loses_state(value)):
            return super().reducer_override(value)
        if not isinstance(value, CopiedExactly | gymnasium.utils.EzPickle):
            raise pickle.PicklingError(f"a {kind.__name__} loses its state when copied")
        return _new, (kind,), vars(value), None, None, _set_attributes


class _SharingPickler(_Pickler):
    """A pickler for copies within this process. It lists in `shared` what it need not copy."""

    def __init__(self, rng: np.random.Generator | None) -> None:
        super().__init__()
        self._rng = rng
        self.shared: list[object] = []

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, _UNCHANGING):
            self.shared.append(value)
        elif self._rng is not None and isinstance(value, np.random.Generator):
            self.shared.append(self._rng)
        elif self._rng is not None and isinstance(value, _SEEDABLE):
            self.shared.append(type(value)(draw_seed(self._rng)))
        else:
            return None
        return len(self.shared) - 1


class _SharingUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, shared: list[object]) -> None:
        super().__init__(io.BytesIO(data))
        self._shared = shared

    def persistent_load(self, position: int) -> object:
        return self._shared[position]


def _new(kind: type[_T]) -> _T:
    """Stored pickles call this by its full name, so it must stay here."""
    return object.__new__(kind)


def _set_attributes(target: object, attributes: dict[str, object]) -> None:
    """Stored pickles call this by its full name, so it must stay here."""
    vars(target).update(attributes)
