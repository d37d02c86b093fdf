"""Pickles users' objects. Chosen objects can be left out, and are then stored as references."""

import functools
import io
import pickle
import pkgutil
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from garage_lite.core import bytecode, constructors, devices, old_pickles, stored_code
from garage_lite.core.errors import StateError
from garage_lite.core.framework import backend_module, loaded_frameworks
from garage_lite.core.stored_code import ChangedCodeError

#: Gives a key for an object that the pickle is to leave out, and None for any other object.
Refer: TypeAlias = Callable[[Any], object]
#: The inverse: gives the object that such a key stands for.
Resolve: TypeAlias = Callable[[Any], object]

# A script's classes are pickled with the globals that they use. These globals are stored by name,
# since a copy of one would be cut off from the run's logs or seeding.
_SINGLETONS = (
    "garage_lite.core:logger",
    "garage_lite.core:tabular",
    "numpy.random:normal.__self__",
    "random:random.__self__",
)


class CodePickler(cloudpickle.Pickler):
    """The base of all our picklers. It records the origin of each definition stored by value."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            _, arguments = self.dispatch_table[types.CodeType](value)
            return stored_code.build_code, (bytecode.PYTHON, *arguments)
        reduced = super().reducer_override(value)
        is_by_value = reduced is not NotImplemented and len(reduced) > 2
        return stored_code.reduce_definition(value, reduced) if is_by_value else reduced


class _Pickler(CodePickler):
    """Adds references, singletons and the frameworks' special cases to `CodePickler`."""

    def __init__(self, file: io.BytesIO, refer: Refer | None) -> None:
        if refer is not None:
            self.persistent_id = refer
        super().__init__(file)
        #: The classes whose instances are restored without a call of their `__init__`.
        self.classes_of_instances: set[type] = set()
        self._backends = loaded_frameworks()
        self._singletons = {id(pkgutil.resolve_name(name)): name for name in _SINGLETONS}

    def reducer_override(self, value: object) -> Any:
        if id(value) in self._singletons:
            return pkgutil.resolve_name, (self._singletons[id(value)],)
        for backend in self._backends:
            if (reduced := backend.reduce_native(value)) is not NotImplemented:
                if reduced[0] is object.__new__:
                    self.classes_of_instances.add(type(value))
                return reduced
        if type(value).__reduce__ is object.__reduce__:
            self.classes_of_instances.add(type(value))
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    """Resolves references, and explains a class or a module that is missing."""

    def __init__(self, file: io.BytesIO, resolve: Resolve | None) -> None:
        super().__init__(file)
        self._file, self._resolve = file, resolve
        self._has_origins = False

    def persistent_load(self, key: object) -> object:
        return super().persistent_load(key) if self._resolve is None else self._resolve(key)

    def find_class(self, module: str, name: str) -> object:
        try:
            found = super().find_class(module, name)
        except (ImportError, AttributeError) as error:
            raise _missing_code_error(f"{module}.{name}", error) from error
        if found is pickle.loads:  # A pickle inside this one.
            return loads
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return backend_module("torch", "moving").load_storage
        if found is cloudpickle.cloudpickle.subimport:
            return functools.partial(_import_or_explain, found)
        if found is stored_code.define:  # Only pickles from after version 0.1 call this.
            self._has_origins = True
        if module.startswith("cloudpickle.") and not self._has_origins:
            return old_pickles.guarded(found, self._file.getvalue())
        return found


def dump(value: object, refer: Refer | None = None) -> np.ndarray:
    """Pickle a value into an array of bytes, which a state can hold.

    Raises:
        StateError: If the value cannot be pickled.
    """
    try:
        return np.frombuffer(dumps(value, refer), np.uint8)
    except Exception as error:  # An object's own pickling code may raise anything.
        raise StateError(f"A {type(value).__name__} cannot be pickled: {error}") from error


def load(data: np.ndarray, resolve: Resolve | None = None) -> Any:
    """The inverse of `dump`. It runs code, so the data must be trusted."""
    return loads(data.tobytes(), resolve)


def dumps(value: object, refer: Refer | None = None, *, note_constructors: bool = True) -> bytes:
    """As `dump`, but it returns bytes, and lets the errors of an object's own code through.

    Args:
        note_constructors: Whether a resumed run is to warn if an `__init__` has changed.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, refer)
    pickler.dump(value)
    if note_constructors and (notes := constructors.describe(pickler.classes_of_instances)):
        pickle.dump(notes, file)  # After the end, where plain pickle does not look.
    return file.getvalue()


def loads(data: bytes, resolve: Resolve | None = None) -> Any:
    """The inverse of `dumps`. It runs code, so the data must be trusted.

    Stored pickles call this by its full name, so it must stay here.
    """
    file = io.BytesIO(data)
    with stored_code.current_reading(), stored_code.explaining_changes():
        unpickler = _Unpickler(file, resolve)
        value = unpickler.load()
        if devices.is_moving():
            whole = {"value": value}  # So that it can be replaced, if it is a device itself.
            devices.place_unpickled([whole, *unpickler.memo.copy().values()])
            value = whole["value"]
        if noted := file.read():
            constructors.report_changes(pickle.loads(noted))
    return value


def _import_or_explain(importer: Callable[[str], types.ModuleType], name: str) -> types.ModuleType:
    try:
        return importer(name)
    except ImportError as error:
        raise _missing_code_error(f"the module {name}", error) from error


def _missing_code_error(name: str, error: Exception) -> ChangedCodeError:
    fix = "If it was renamed or moved, keep the old name too, as in `OldName = NewName`."
    if isinstance(error, ImportError):
        fix = (
            "Install the module, or add its folder to PYTHONPATH. If it was renamed or moved, "
            "leave a module of the old name that imports from the new one."
        )
    return ChangedCodeError(f"What is stored needs {name}, which is missing ({error}). {fix}")
