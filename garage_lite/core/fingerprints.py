"""Short, storable descriptions of values, by which to tell whether a user has changed one."""

import types
import zlib
from typing import Any

import numpy as np

from garage_lite.core.blueprint import Configurable
from garage_lite.core.modules import loaded_inspectors
from garage_lite.core.object_graph import SCALARS

_LONGEST_SEQUENCE = 16


def fingerprint(value: Any) -> str:
    """Equal in any process for equal numbers, texts, settings and code. Others go by class."""
    if type(value) in SCALARS or isinstance(value, np.generic):
        return repr(value)
    if type(value) in (tuple, list) and len(value) <= _LONGEST_SEQUENCE:
        return f"[{', '.join(map(fingerprint, value))}]"
    if is_table_of_constants(value):
        return repr(value)
    if isinstance(value, types.FunctionType):
        code = value.__code__
        constants = [each for each in code.co_consts if type(each) in SCALARS]
        return f"function {zlib.crc32(code.co_code + repr((constants, code.co_names)).encode())}"
    if isinstance(value, Configurable):
        settings = {k: v for k, v in value.arguments().items() if type(v) in SCALARS}
        for name in ("name", "device"):
            settings.pop(name, None)
        return f"{type(value).__name__}({settings})"
    if groups := optimizer_settings(value):
        settings_by_group = [{k: fingerprint(v) for k, v in group.items()} for group in groups]
        return f"{type(value).__name__}({settings_by_group})"
    return type(value).__name__


def is_editable(value: Any) -> bool:
    """Whether its fingerprint shows an edit of the constructor that made it."""
    is_simple = type(value) in (*SCALARS, types.FunctionType) or is_table_of_constants(value)
    return is_simple or bool(optimizer_settings(value))


def is_table_of_constants(value: Any) -> bool:
    """Whether it is a short dict, list or tuple of numbers and texts."""
    if type(value) not in (dict, list, tuple) or len(value) > _LONGEST_SEQUENCE:
        return False
    items = [*value, *value.values()] if type(value) is dict else value
    return SCALARS.issuperset(map(type, items))


def optimizer_settings(value: Any) -> list[dict[str, Any]] | None:
    found = (inspector.optimizer_settings(value) for inspector in loaded_inspectors())
    return next(filter(None, found), None)
