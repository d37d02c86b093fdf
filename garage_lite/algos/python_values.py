"""Sums up a user's Python object, so that a compiled method can notice a change in it."""

import collections
import itertools
import random
from typing import Any

import numpy as np

from garage_lite.core.attributes import FRAMEWORK_PACKAGES, attributes_of, package_of
from garage_lite.core.modules import loaded_inspectors
from garage_lite.core.object_graph import CODE, SCALARS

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
