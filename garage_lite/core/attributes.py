"""Tells the attributes that users gave an object from those that its library keeps on it."""

import contextlib
import dis
import functools
import inspect
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

from garage_lite.core.naming import cached_by_class

FRAMEWORK_PACKAGES = frozenset({"torch", "tensorflow", "keras"})
_COMPAT = "garage_lite.compat"


def package_of(code: Callable[..., object]) -> str:
    """The package that defines a class, a function or a method.

    The layer for garage's scripts is written as a user would write it, so it counts as another.
    """
    module = str(code.__module__)
    return _COMPAT if f"{module}.".startswith(f"{_COMPAT}.") else module.partition(".")[0]


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and those in its slots."""
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    slot.__get__(value)  # A property may hide an empty one, as in 3.13's `Path`.
                    found[name] = getattr(value, name)
    return found


@cached_by_class
def transient_names(cls: type) -> frozenset[str]:
    """The `transient_fields` of a class and of its bases."""
    return frozenset(
        name for base in cls.__mro__ for name in vars(base).get("transient_fields", ())
    )


@cached_by_class
def constructor_names(cls: type) -> frozenset[str]:
    """The arguments of its constructor and of those of its bases."""
    constructors = [vars(base).get("__init__") for base in cls.__mro__]
    functions = [each for each in constructors if isinstance(each, types.FunctionType)]
    return frozenset(name for each in functions for name in inspect.signature(each).parameters)


@cached_by_class
def library_names(cls: type) -> frozenset[str]:
    """What this library's own code assigns. Each is named state or follows from the arguments."""
    return _assigned_by([base for base in cls.__mro__ if package_of(base) == "garage_lite"])


@cached_by_class
def framework_names(cls: type) -> frozenset[str]:
    """What torch, TensorFlow or Keras assigns."""
    return _assigned_by([base for base in cls.__mro__ if package_of(base) in FRAMEWORK_PACKAGES])


@cached_by_class
def users_names(cls: type) -> frozenset[str]:
    """What the classes that a user wrote assign."""
    packages = {"garage_lite", *FRAMEWORK_PACKAGES}
    return _assigned_by([base for base in cls.__mro__ if package_of(base) not in packages])


def _assigned_by(classes: list[type]) -> frozenset[str]:
    return frozenset().union(*map(_static_attributes, classes))


@cached_by_class
def _static_attributes(cls: type) -> frozenset[str]:
    """Each `name` of a `self.name = ...` in its body, as Python 3.13's `__static_attributes__`."""
    names = set()
    for name, member in vars(cls).items():
        if isinstance(member, functools.cached_property):
            names.add(name)
        accessors = (member.fget, member.fset) if isinstance(member, property) else (member,)
        for function in accessors:
            if isinstance(function, types.FunctionType):
                names.update(_stored_on_self(getattr(function, "__wrapped__", function).__code__))
    return frozenset(names)


def _stored_on_self(code: types.CodeType) -> Iterator[str]:
    instructions = (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for before, instruction in itertools.pairwise(instructions):
        # Newer Pythons load two locals with one instruction.
        owner = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
        if instruction.opname == "STORE_ATTR" and owner == ("self",):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _stored_on_self(constant)
