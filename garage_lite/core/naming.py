"""The public names under which this library's classes are stored."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from garage_lite.core.errors import StorageError

_T = TypeVar("_T")

#: (former name, present name) of each renamed class, since stored configs hold the former name.
RENAMED: list[tuple[str, str]] = []


def cached_by_class(function: Callable[[Any], _T]) -> Callable[[Any], _T]:
    """`functools.cache`, typed so that mypy lets it take classes."""
    return functools.cache(function)


@cached_by_class
def public_name(cls: type) -> str | None:
    """The shortest name under which we export the class, such as "garage_lite.algos.PPO".

    It is None for a private class, and for a user's.
    """
    path = cls.__module__.split(".")
    if path[0] == "garage_lite":
        for depth in range(1, len(path) + 1):
            module = sys.modules[".".join(path[:depth])]
            exported = cls.__name__ in vars(module).get("__all__", ())
            if exported and getattr(module, cls.__name__) is cls:
                return f"{module.__name__}.{cls.__name__}"
    return None


def find_class(name: str) -> type:
    """The class with this public name. It imports only from this library, so any name is safe."""
    path, _, attribute = name.rpartition(".")
    parts = path.split(".")
    if parts[0] == "garage_lite" and not any(part.startswith("_") for part in parts):
        try:
            module = importlib.import_module(path)
        except ModuleNotFoundError as error:
            if not str(error.name).startswith("garage_lite"):
                raise
        else:
            if attribute in vars(module).get("__all__", ()):
                found = getattr(module, attribute)
                if isinstance(found, type):
                    return found
    raise StorageError(
        f"{name} is not a class of this garage_lite. If a newer version stored it, upgrade."
    )


def is_same_but_renamed(old: object, new: object) -> bool:
    """Whether two config entries are equal, except that the old one may use former class names."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return all(is_same_but_renamed(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return all(map(is_same_but_renamed, old, new))
    return old == new or (old, new) in RENAMED


def is_defined_with(cls: type, method: str, *others: str) -> bool:
    """Whether `method` is defined at least as far down the class's bases as all the `others`.

    It is False if a subclass overrides one of the others but not `method`, which may then be stale.
    """
    nearest = next(
        base for base in cls.__mro__ if not vars(base).keys().isdisjoint((method, *others))
    )
    return method in vars(nearest)
