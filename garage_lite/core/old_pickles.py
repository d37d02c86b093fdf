"""Reads the code in pickles of version 0.1, which does not say where it was written.

Those pickles call cloudpickle's functions directly. This file wraps them, and guesses each
definition's origin, so that `stored_code` can treat it like any other.
"""

import functools
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from garage_lite.core import bytecode, sources, stored_code
from garage_lite.core.stored_code import Definition


def guarded(function: Callable[..., Any], data: bytes) -> Callable[..., object]:
    """The function to call in place of one of cloudpickle's, while loading the pickle `data`."""
    match getattr(function, "__name__", None):
        case "_builtin_type":
            return functools.partial(_builtin_type, function)
        case "_make_function":
            return functools.partial(_define_function, function)
        case "_make_skeleton_class" | "_make_skeleton_enum":
            return functools.partial(_define_class, function, data)
        case "_function_setstate" | "_class_setstate":
            return lambda definition, state: stored_code.fill(definition, (function, state))
    return function


def _builtin_type(find: Callable[[str], type], name: str) -> Callable[..., object]:
    if (found := find(name)) is not types.CodeType:
        return found
    return functools.partial(stored_code.build_code, stored_code.current_reading().python)


def _define_function(make: Callable[..., Definition], *arguments: Any) -> Definition:
    code, names, *_ = arguments
    file = os.path.realpath(names.get("__file__") or "")
    if bytecode.is_generated(code) or not os.path.isfile(file) or sources.is_in_library(file):
        return stored_code.define(None, make, arguments)
    is_named = names.get("__name__") == "__main__" and "<" not in code.co_qualname
    name = code.co_qualname if is_named else None
    return _define(file, name, make, arguments)


def _define_class(make: Callable[..., Definition], data: bytes, *arguments: Any) -> Definition:
    # Only the methods of a class know its file, and they come later in the pickle.
    script = getattr(sys.modules["__main__"], "__file__", None)
    is_in_main = "__main__" in arguments or {"__module__": "__main__"} in arguments
    if is_in_main and script and os.fsencode(script) in data:
        return _define(os.path.realpath(script), arguments[1], make, arguments)
    return _define("", None, make, arguments)


def _define(
    file: str, name: str | None, make: Callable[..., Definition], arguments: tuple[object, ...]
) -> Definition:
    python = stored_code.current_reading().python
    return stored_code.define((file, sources.UNKNOWN_DIGEST, name, python), make, arguments)
