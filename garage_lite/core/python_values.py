"""Summarises a user's Python objects, so that a compiled method can notice when one changes."""

import collections
import contextlib
import functools
import itertools
import random
import sys
import types
from collections.abc import Iterator

import numpy as np

from garage_lite.core import bytecode
from garage_lite.core.attributes import FRAMEWORK_PACKAGES, attributes_of, package_of
from garage_lite.core.modules import loaded_inspectors
from garage_lite.core.naming import cached_by_class
from garage_lite.core.object_graph import CODE, SCALARS
from garage_lite.core.watching import watch

# `summary` runs before every compiled call, so it looks at only a sample of a large object.
_MAX_ITEMS = 32
_MAX_ARRAY_ITEMS = 4096
_DEPTH = 3


def summary(value: object, depth: int = _DEPTH) -> object:
    """A comparable summary, which changes when a value that compiling would freeze changes."""
    if type(value) in SCALARS or isinstance(value, np.generic):
        return repr(value)  # NaN is unequal to itself.
    if isinstance(value, np.ndarray):
        return value.shape, value.flat[:: value.size // _MAX_ARRAY_ITEMS + 1].tobytes()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return summary(value.get_state())
    if isinstance(value, random.Random):
        return hash(value.getstate())
    package = package_of(type(value))
    if not depth or isinstance(value, CODE) or package == "garage_lite":
        return id(value)
    if isinstance(value, dict | list | tuple | collections.deque):
        items = value.values() if isinstance(value, dict) else value
        newest = itertools.islice(reversed(items), _MAX_ITEMS)
        return len(value), [summary(item, depth - 1) for item in newest]
    if any(
        package_of(base) in (*FRAMEWORK_PACKAGES, "garage_lite") for base in type(value).__mro__
    ):
        found = (inspector.python_constants(value) for inspector in loaded_inspectors())
        return id(value), summary(next(filter(None, found), None), depth)
    return summary(attributes_of(value), depth)


@contextlib.contextmanager
def watching_reads(owner: object) -> Iterator[None]:
    """Make the running compiled function watch each attribute of `owner` that this scope reads.

    It also watches the globals and closures of the user's methods that are called. To see the
    reads, the owner's class is swapped for a subclass during the scope, so that they cost nothing
    outside it.
    """
    cls = type(owner)
    object.__setattr__(owner, "__class__", _watching_subclass(cls))
    try:
        yield
    finally:
        object.__setattr__(owner, "__class__", cls)


@cached_by_class
def _watching_subclass(cls: type[object]) -> type:
    """A subclass that looks like the class, and watches every attribute that is read."""

    def get_attribute(self: object, name: str) -> object:
        value = cls.__getattribute__(self, name)
        if not name.startswith("__"):
            _watch_attribute(self, name, value, set(), set())
        return value

    members = {"__getattribute__": get_attribute, "__module__": cls.__module__, "__slots__": ()}
    metaclass: type[type] = type(cls)
    return metaclass(cls.__name__, (cls,), members)


def _watch_attribute(
    owner: object, name: str, value: object, names: set[str], seen: set[int]
) -> None:
    """Watch a value, or if it is a user's code, the values that the code reads.

    Args:
        names: The names that the calling code mentions, and so may look up in a module or a class.
        seen: The ids of the code that is being followed already, to stop at a circle.
    """
    function = value.__func__ if isinstance(value, types.MethodType) else value
    if not isinstance(value, CODE):
        watch((id(owner), name), lambda: functools.partial(_attribute_summary, owner, name))
    elif id(function) in seen or _is_of_a_library(function):
        return
    elif isinstance(function, types.FunctionType):
        _watch_function(function, seen | {id(function)})
    elif isinstance(value, type | types.ModuleType):
        for inner in names & vars(value).keys():
            _watch_attribute(value, inner, getattr(value, inner), names, seen | {id(value)})


def _watch_function(function: types.FunctionType, seen: set[int]) -> None:
    names, scope = bytecode.names_used(function.__code__), function.__globals__
    for name in bytecode.globals_read(function.__code__) & scope.keys():
        _watch_attribute(scope, name, scope[name], names, seen)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is still empty.
            _watch_attribute(cell, "cell_contents", cell.cell_contents, names, seen)


def _is_of_a_library(code: object) -> bool:
    module = code.__name__ if isinstance(code, types.ModuleType) else str(code.__module__)
    package = module.partition(".")[0]
    return package in (*FRAMEWORK_PACKAGES, "garage_lite", "numpy", *sys.stdlib_module_names)


def _attribute_summary(owner: object, name: str) -> object:
    value = owner.get(name) if isinstance(owner, dict) else getattr(owner, name)
    # Every item counts: in a maze, one cell matters.
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else summary(value)
