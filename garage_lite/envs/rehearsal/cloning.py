"""Exact copies of plain data, made without running any code of the objects that are copied."""

import collections
import copy
import functools
import logging
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core.attributes import attributes_of
from garage_lite.envs import code, contents, generators, shared, views
from garage_lite.envs.contents import Route
from garage_lite.envs.drawing import Drawing
from garage_lite.envs.simulators.base import is_instance

_MOST_OBJECTS, _MOST_BYTES = 50_000, 2**25
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_COLLECTIONS = (list, set, collections.deque)
_COMPILED = ("_ArrayFunctionDispatcher", "cython_function_or_method", "method_descriptor")


class NotIsolatedError(Exception):
    """Stepping a copy might reach outside the process, or cost too much. The message says why."""


class Cloner:
    """Makes deep copies of plain data, and raises `NotIsolatedError` for anything else.

    Unlike `copy.deepcopy`, it calls no `__getstate__`, keeps views of arrays, and copies closures.

    Args:
        arrays: The arrays that it will meet, if their copies must share memory as they do.
        structs: MuJoCo's models and data, of which those arrays may be views.

    Attributes:
        originals: The objects that it has copied, by id.
        definitions: The classes, functions and modules that those objects use, by id.
        mentioned: The classes that are held as values, and so may be called.
    """

    def __init__(
        self,
        arrays: Iterable[np.ndarray] = (),
        structs: Iterable[object] = (),
        *,
        copies_closures: bool = True,
    ) -> None:
        self._copies_closures = copies_closures
        self.originals: dict[int, Any] = {}
        self.definitions: dict[int, Any] = {}
        self.mentioned: list[type] = []
        self._clones: dict[int, Any] = {}
        self._n_objects = self._n_bytes = 0
        self._structs = list(structs)
        placed = list(filter(views.can_be_placed, arrays))
        landmarks = self._landmarks() if any(map(views.is_native, placed)) else ()
        self._places = views.places(placed, landmarks)

    def another(self) -> "Cloner":
        """A new cloner for the same objects, which knows their arrays in advance."""
        met = self.originals.values()
        return Cloner((a for a in met if type(a) is np.ndarray), filter(is_mujoco_struct, met))

    def clone(self, value: Any) -> Any:
        self._n_objects += 1
        if self._n_objects > _MOST_OBJECTS or self._n_bytes > _MOST_BYTES:
            raise NotIsolatedError("it is too large")
        if id(value) in self._clones:
            return self._clones[id(value)]
        if self._needs_no_copy(value):
            return value
        self.originals[id(value)] = value
        clone = self._copy(value)
        return self._clones.setdefault(id(value), clone)

    def _needs_no_copy(self, value: Any) -> bool:
        kind = type(value)
        if kind in (int, float, str, bool, types.NoneType, object):
            return True
        if issubclass(kind, (logging.Logger, *weakref.ProxyTypes)):
            raise _cannot_copy(value)
        is_compiled = kind.__name__ in _COMPILED or (
            kind is types.BuiltinFunctionType
            and isinstance(value.__self__, types.ModuleType | type | None)
        )
        if is_compiled or issubclass(kind, type | types.ModuleType):
            self.definitions[id(value)] = value
            if issubclass(kind, type):
                self.mentioned.append(value)
            return True
        if contents.is_atom(value):
            self.definitions[id(kind)] = kind
            return True
        is_record = kind is gymnasium.envs.registration.EnvSpec
        return is_record or generators.is_global(value) or kind.__name__ == "SystemRandom"

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            return self._copy_array(value)
        if kind in _MAPPINGS or kind in _COLLECTIONS:
            self._clones[id(value)] = clone = copy.copy(value)
            if kind is collections.defaultdict:
                clone.default_factory = self.clone(value.default_factory)
            items: Iterable[Any] = map(self.clone, value)
            if kind in _MAPPINGS:
                items = dict(zip(items, map(self.clone, value.values()), strict=True))
            shared.refill(clone, items)
            return clone
        if kind is frozenset:
            return frozenset(map(self.clone, value))
        if issubclass(kind, tuple) and not hasattr(value, "__dict__"):
            self.definitions[id(kind)] = kind
            return tuple.__new__(kind, map(self.clone, value))
        if generators.is_generator(value) or is_tensor(value) or kind is bytearray:
            self.definitions[id(kind)] = kind
            if is_tensor(value):
                self._n_bytes += value.nbytes
            return copy.deepcopy(value, self._clones) if self._n_bytes <= _MOST_BYTES else None
        if is_mujoco_struct(value):
            return copy.deepcopy(value)
        if kind.__name__ == "count" and code.package_of(kind) == "itertools":
            return copy.copy(value)
        if kind.__name__ == "MujocoRenderer":
            return None
        if kind is Drawing:  # The copy has no means to draw, so an attempt raises.
            return types.SimpleNamespace(is_showing=False)
        return self._copy_callable(value) if kind in _CALLABLES else self._copy_instance(value)

    def _copy_array(self, array: np.ndarray) -> np.ndarray:
        self._n_bytes += array.nbytes
        if self._n_bytes > _MOST_BYTES:
            raise NotIsolatedError("it is too large")
        if id(array) in self._places:
            return views.array_at(self._places[id(array)], self._find_landmark)
        clone = array.copy("K")
        if array.dtype.hasobject:
            for index in np.ndindex(array.shape):
                clone[index] = self.clone(array[index])
        return clone

    def _copy_callable(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.CellType:
            self._clones[id(value)] = cell = types.CellType()
            for held in contents.inside(value):
                cell.cell_contents = self.clone(held)
            return cell
        if kind is types.MethodType:
            return types.MethodType(self.clone(value.__func__), self.clone(value.__self__))
        if kind is types.BuiltinMethodType:
            return getattr(self.clone(value.__self__), value.__name__)
        if kind is functools.partial:
            function, args, keywords = self.clone((value.func, value.args, value.keywords))
            return functools.partial(function, *args, **keywords)
        self.definitions[id(value)] = value
        if not (self._copies_closures and is_local(value)):
            return value
        cells = tuple(
            cell if name == "__class__" else self.clone(cell)
            for name, cell in contents.cells_of(value)
        )
        clone = types.FunctionType(value.__code__, value.__globals__, value.__name__, None, cells)
        clone.__defaults__ = self.clone(value.__defaults__)
        clone.__kwdefaults__ = self.clone(value.__kwdefaults__)
        clone.__qualname__, clone.__module__ = value.__qualname__, value.__module__
        vars(clone).update(self.clone(vars(value)))
        return clone

    def _copy_instance(self, value: Any) -> Any:
        kind = type(value)
        if hasattr(kind, "__del__"):  # The copy would release what the original still needs.
            raise _cannot_copy(value)
        try:
            clone = kind() if kind is types.SimpleNamespace else object.__new__(kind)
        except TypeError:  # It is written in C.
            raise _cannot_copy(value) from None
        self.definitions[id(kind)], self._clones[id(value)] = kind, clone
        for name, part in attributes_of(value).items():
            set_attribute(clone, name, part if name in contents.RECORDS else self.clone(part))
        return clone

    def _landmarks(self) -> Iterator[tuple[Route, np.ndarray]]:
        for number, struct in enumerate(self._structs):
            yield from (((str(number), *route), a) for route, a in views.of_struct(struct))

    def _find_landmark(self, route: Route) -> Any:
        return functools.reduce(getattr, route[1:], self.clone(self._structs[int(route[0])]))


_CALLABLES = (
    *(types.FunctionType, types.CellType, types.MethodType, types.BuiltinMethodType),
    functools.partial,
)


def set_attribute(owner: object, name: str, value: object) -> None:
    """Set an attribute directly, without running any property or `__setattr__`."""
    if isinstance(slot := getattr(type(owner), name, None), types.MemberDescriptorType):
        slot.__set__(owner, value)
    else:
        vars(owner)[name] = value


def is_local(function: types.FunctionType) -> bool:
    """Whether it was defined inside a function. Other functions exist once, and are not copied."""
    return "<locals>" in function.__code__.co_qualname


def is_mujoco_struct(value: object) -> bool:
    return is_instance(value, "mujoco", "MjModel") or is_instance(value, "mujoco", "MjData")


def is_tensor(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def _cannot_copy(value: object) -> NotIsolatedError:
    return NotIsolatedError(f"it uses a {type(value).__name__}")
