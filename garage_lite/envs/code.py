"""Finds where a class or a function was written, and which names its code refers to."""

import dis
import functools
import sys
import types
from collections.abc import Iterator
from typing import NamedTuple

from garage_lite.core import bytecode


class References(NamedTuple):
    """What some code refers to. `names` has every global, attribute and module that it mentions."""

    names: frozenset[str]
    globals: frozenset[str]
    imports: frozenset[str]


@functools.lru_cache(maxsize=4096)
def references(code: types.CodeType) -> References:
    steps = [step for part in bytecode.nested(code) for step in dis.get_instructions(part)]
    return References(
        frozenset(bytecode.names_used(code)),
        frozenset(step.argval for step in steps if step.opname.endswith("_GLOBAL")),
        frozenset(step.argval for step in steps if step.opname == "IMPORT_NAME"),
    )


def functions_in(member: object) -> Iterator[types.FunctionType]:
    """The plain functions behind a member of a class, such as a classmethod or a property."""
    if isinstance(member, types.FunctionType):
        yield member
    elif isinstance(member, staticmethod | classmethod):
        yield from functions_in(member.__func__)
    elif isinstance(member, functools.cached_property | functools.partialmethod):
        yield from functions_in(member.func)
    elif isinstance(member, property):
        for accessor in (member.fget, member.fset, member.fdel):
            yield from functions_in(accessor)


def module_of(definition: type | types.FunctionType | types.ModuleType) -> str:
    """The module in which a definition was written, even if a decorator changed `__module__`."""
    if isinstance(definition, types.FunctionType):
        return str(definition.__globals__.get("__name__", definition.__module__))
    if isinstance(definition, types.ModuleType):
        return str(vars(definition).get("__name__"))
    return str(getattr(definition, "__module__", "builtins"))  # Some classes in C have none.


def package_of(definition: type | types.FunctionType) -> str:
    return module_of(definition).partition(".")[0]


def is_known(module: str) -> bool:
    """Whether a module is in the standard library, or in a package whose envs we test."""
    package = module.partition(".")[0]
    return package in _known_packages() or package in sys.stdlib_module_names


@functools.cache
def _known_packages() -> set[str]:
    # Imported late, because the families import the wrappers, which import this module.
    from garage_lite.envs.families import FAMILIES

    own = {"garage_lite", "gymnasium", "ale_py", "mujoco", "Box2D", "dm_control"}
    return own | {package for family in FAMILIES for package in family.packages}
