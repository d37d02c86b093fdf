"""Classes and functions by names such as "module:name"."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import TypeGuard

from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.envs import registry
from garage_lite.recipes import signatures


def is_callable_name(value: object) -> TypeGuard[str]:
    """Whether it has the form "module:name"."""
    if not isinstance(value, str):
        return False
    module, _, name = value.partition(":")
    return all(part.isidentifier() for part in f"{module}.{name}".split("."))


def find_callable(name: str, kind: str) -> Callable[..., object]:
    """Import "module:name". `kind` says what it is for errors, such as "env wrapper"."""
    module, _, path = name.rpartition(":")
    registry.import_registering_module(module, f"the {kind} {name!r}")
    imported = importlib.import_module(module)
    try:
        found = functools.reduce(getattr, path.split("."), imported)
    except AttributeError:
        known = [k for k, v in vars(imported).items() if callable(v) and not k.startswith("_")]
        raise ConfigError(unknown_name(kind, name, [f"{module}:{k}" for k in known])) from None
    if not callable(found):
        raise ConfigError(
            f"The {kind} {name!r} must be a class or a function, not a {type(found).__name__}."
        )
    return found


def importable_name(target: object) -> str | None:
    """The name by which another program finds this very class or function, if there is one."""
    name = signatures.full_name(target) if callable(target) else ""
    if is_callable_name(name) and not name.startswith("__main__:"):
        with contextlib.suppress(ConfigError):
            return name if find_callable(name, "function") is target else None
    return None
