"""Tells this library's code from a user's.

The core can do an object's work only as long as no subclass has changed what the object does.
"""

from collections.abc import Callable, Iterable

from garage_lite.core.attributes import package_of


def is_library_code(code: Callable[..., object]) -> bool:
    """Whether this library, and not a user, defines the class, function or method."""
    return package_of(code) in ("garage_lite", "garage_lite.compat")


def first_overridden(cls: type, methods: Iterable[str]) -> str | None:
    """The first of these methods that a user defined in `cls` or in one of its bases."""
    users_classes = [base for base in cls.__mro__ if not is_library_code(base)]
    for method in methods:
        if any(method in vars(base) for base in users_classes):
            return method
    return None
