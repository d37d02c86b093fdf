"""Tells the attributes that a user gave an object from those that a library gave it.

It finds out by looking for `self.name = ...` in the compiled code of each of the object's classes.
"""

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

    `garage_lite.compat` counts as a package of its own, since it is written like a user's code.
    """
    module = str(code.__module__)
    return _COMPAT if f"{module}.".startswith(f"{_COMPAT}.") else module.partition(".")[0]


def attributes_of(value: object) -> dict[str, Any]:
    """An object's attributes by name, from its `__dict__` and from its slots."""
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        if "__slots__" not in vars(base):
            continue
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    # This raises for an empty slot, which a property may hide, as in 3.13's `Path`.
                    slot.__get__(value)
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
    """The argument names of the class's constructor, and of its bases' constructors."""
    constructors = [vars(base).get("__init__") for base in cls.__mro__]
    functions = [each for each in constructors if isinstance(each, types.FunctionType)]
    return frozenset(name for each in functions for name in inspect.signature(each).parameters)


@cached_by_class
def library_names(cls: type) -> frozenset[str]:
    """The attributes that our own code assigns. Each is named state or follows from arguments."""
    return _assigned_by([base for base in cls.__mro__ if package_of(base) == "garage_lite"])


@cached_by_class
def framework_names(cls: type) -> frozenset[str]:
    """The attributes that the class's bases from torch, TensorFlow or Keras assign."""
    return _assigned_by([base for base in cls.__mro__ if package_of(base) in FRAMEWORK_PACKAGES])


@cached_by_class
def users_names(cls: type) -> frozenset[str]:
    """The attributes that the user's own classes assign."""
    packages = {"garage_lite", *FRAMEWORK_PACKAGES}
    return _assigned_by([base for base in cls.__mro__ if package_of(base) not in packages])


def _assigned_by(classes: list[type]) -> frozenset[str]:
    return frozenset().union(*map(_static_attributes, classes))


@cached_by_class
def _static_attributes(cls: type) -> frozenset[str]:
    """The names in each `self.name = ...` of a class, like 3.13's `__static_attributes__`."""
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
