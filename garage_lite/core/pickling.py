"""Pickles users' objects into arrays, leaving chosen objects outside as references."""

import io
import pickle
import pkgutil
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from garage_lite.core.backend import loaded_backends
from garage_lite.core.errors import StateError

# A script's classes are pickled with the globals that they use. Copies of these would be cut off
# from the run's logs and seeding.
_SINGLETONS = (
    "garage_lite.core:logger",
    "garage_lite.core:tabular",
    "numpy.random:normal.__self__",
    "random:random.__self__",
)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, refer: Callable[[Any], Any] | None) -> None:
        if refer is not None:
            self.persistent_id = refer
        super().__init__(file)
        self._backends = loaded_backends()
        self._singletons = {id(pkgutil.resolve_name(name)): name for name in _SINGLETONS}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._singletons:
            return pkgutil.resolve_name, (self._singletons[id(value)],)
        for backend in self._backends:
            if (reduced := backend.reduce_native(value)) is not NotImplemented:
                return reduced
        return super().reducer_override(value)


def dump(value: Any, refer: Callable[[Any], Any] | None = None) -> np.ndarray:
    """Bytes, as an array. `refer` gives a key for each object to leave out, and else None."""
    file = io.BytesIO()
    try:
        _Pickler(file, refer).dump(value)
    except Exception as error:  # An object's own pickling code may raise anything.
        raise StateError(f"A {type(value).__name__} cannot be pickled: {error}") from error
    return np.frombuffer(file.getvalue(), np.uint8)


def load(data: np.ndarray, resolve: Callable[[Any], Any] | None = None) -> Any:
    """The inverse of `dump`. It runs code, so the data must be trusted."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: Any) -> Any:
            return super().persistent_load(key) if resolve is None else resolve(key)

    return Unpickler(io.BytesIO(data.tobytes())).load()
