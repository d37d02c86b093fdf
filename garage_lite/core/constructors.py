"""Checks whether the constructors of stored objects have changed since they were stored."""

import inspect
import sys
import types
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from garage_lite.core import bytecode, sources, stored_code
from garage_lite.core.fingerprint import fingerprint
from garage_lite.core.stored_code import SET_UP_FIRST, ChangedCodeError

#: For each class: its module, its name, the Python, and the fingerprint of its `__init__`.
Notes: TypeAlias = list[tuple[str, str, str, str]]


def check_arguments(cls: type, signature: inspect.Signature, stored: Mapping[str, object]) -> None:
    """Raise `ChangedCodeError` if the stored arguments do not fit today's constructor."""
    faults = [f"no longer takes {name}" for name in stored if name not in signature.parameters]
    faults += [
        f"now needs {name}"
        for name, parameter in signature.parameters.items()
        if name not in stored
        and parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if faults:
        raise ChangedCodeError(
            f"The stored {cls.__name__} cannot be built: its constructor {', and '.join(faults)}. "
            "Keep the old arguments and give new ones a default, or, to continue a run, "
            f"{SET_UP_FIRST}."
        )


def describe(classes: Iterable[type]) -> Notes:
    """Fingerprint each `__init__` that a user wrote for these classes or their bases."""
    notes = set()
    for cls in classes:
        for base in cls.__mro__:
            init = vars(base).get("__init__")
            if isinstance(init, types.FunctionType) and sources.source_of(base.__module__):
                notes.add((base.__module__, base.__qualname__, bytecode.PYTHON, fingerprint(init)))
    return sorted(notes)


def report_changes(notes: Notes) -> None:
    """Warn if a resumed run uses stored objects whose `__init__` has been edited since."""
    reading = stored_code.current_reading()
    if not reading.builds_parts:
        return
    for module, name, python, stored in notes:
        cls: object = sys.modules.get(module)
        for part in name.split("."):
            cls = getattr(cls, part, None)
        if not isinstance(cls, type) or python != bytecode.PYTHON:
            continue
        is_in_use = module != "__main__" or cls in reading.replacements
        if is_in_use and fingerprint(vars(cls).get("__init__")) != stored:
            reading.changed_constructors.add(cls)
            reading.warn_once(
                f"{module}.{name}",
                f"{name}.__init__ has changed, but the stored {name} is not built again, so it "
                f"keeps its old attributes. To take in the change, {SET_UP_FIRST}.",
            )
