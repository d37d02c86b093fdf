"""Sums up a user's Python object, so that a compiled method can notice a change in it."""

import collections
import contextlib
import functools
import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from garage_lite.core.attributes import FRAMEWORK_PACKAGES, attributes_of, package_of
from garage_lite.core.modules import loaded_inspectors
from garage_lite.core.naming import cached_by_class
from garage_lite.core.object_graph import CODE, SCALARS
from garage_lite.core.watching import watch

# It runs before every compiled call, so a large object is only sampled.
_MOST_ITEMS, _MOST_ARRAY_ITEMS, _DEPTH = 32, 4096, 3


def summary(value: Any, depth: int = _DEPTH) -> object:
    """Equal for as long as what a compiled method would hold as constants stays the same."""
    if type(value) in SCALARS or isinstance(value, np.generic):
        return repr(value)  # NaN is unequal to itself.
    if isinstance(value, np.ndarray):
        return value.shape, value.flat[:: value.size // _MOST_ARRAY_ITEMS + 1].tobytes()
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
        newest = itertools.islice(reversed(items), _MOST_ITEMS)
        return len(value), [summary(item, depth - 1) for item in newest]
    if any(
        package_of(base) in (*FRAMEWORK_PACKAGES, "garage_lite") for base in type(value).__mro__
    ):
        found = (inspector.python_constants(value) for inspector in loaded_inspectors())
        return id(value), summary(next(filter(None, found), None), depth)
    return summary(attributes_of(value), depth)


@contextlib.contextmanager
def watching_reads(owner: object) -> Iterator[None]:
    """Tie the compiled function that is running to the attributes that are read in this scope."""
    cls = type(owner)
    object.__setattr__(owner, "__class__", _watching_subclass(cls))
    try:
        yield
    finally:
        object.__setattr__(owner, "__class__", cls)


@cached_by_class
def _watching_subclass(cls: type) -> type:
    def get_attribute(self: Any, name: str) -> Any:
        value = cls.__getattribute__(self, name)  # type: ignore[call-arg]
        if not (isinstance(value, CODE) or name.startswith("__")):
            watch((id(self), name), lambda: functools.partial(_attribute_summary, self, name))
        return value

    members = {"__getattribute__": get_attribute, "__module__": cls.__module__, "__slots__": ()}
    return type(cls)(cls.__name__, (cls,), members)


def _attribute_summary(owner: object, name: str) -> object:
    value = getattr(owner, name)
    # Every item counts: in a maze, one cell matters.
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else summary(value)
