"""Reads compiled Python code, which runs only under the minor version that compiled it."""

import dis
import functools
import opcode
import sys
import types
from collections.abc import Iterator

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def fits_this_python(instructions: bytes) -> bool:
    """Whether this Python compiled the instructions. Old pickles do not name their Python.

    Each version has its own numbers for operations, and its own count of empty cache slots
    after each.
    """
    slots = opcode._inline_cache_entries  # type: ignore[attr-defined]
    numbers = instructions[::2]
    names = set()
    position = 0
    while position < len(numbers):
        number = numbers[position]
        name = opcode.opname[number]
        count = slots.get(name, 0) if isinstance(slots, dict) else slots[number]
        if name == "CACHE" or name not in opcode.opmap:
            return False
        if numbers[position + 1 : position + 1 + count] != bytes(count):
            return False
        names.add(name)
        position += 1 + count
    return "RESUME" in names


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code itself, and that of every function and class inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


def names_used(code: types.CodeType) -> set[str]:
    """The names of all globals and attributes that the code mentions."""
    return {name for part in nested(code) for name in part.co_names}


@functools.lru_cache(maxsize=1024)
def globals_read(code: types.CodeType) -> frozenset[str]:
    """The names of the globals that the code reads."""
    steps = (step for part in nested(code) for step in dis.get_instructions(part))
    return frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


def attributes_assigned(code: types.CodeType) -> set[str]:
    """The names of the attributes that the code assigns, on any object."""
    steps = (step for part in nested(code) for step in dis.get_instructions(part))
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


def is_generated(code: types.CodeType) -> bool:
    """Whether `dataclass` generated the code, as it does for `__init__`."""
    return code.co_qualname.startswith("__create_fn__")


def uses_variable(code: types.CodeType, name: str) -> bool:
    """Whether the code uses a local variable, other than to delete it."""
    steps = (step for step in dis.get_instructions(code) if step.opname != "DELETE_FAST")
    # From Python 3.13 on, one instruction may load two variables.
    named = (step.argval if isinstance(step.argval, tuple) else (step.argval,) for step in steps)
    return any(name in names or "locals" in names for names in named)
