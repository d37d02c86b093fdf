"""Tells whether a user edited a setting or a part between a run and its resumption.

A snapshot stores a `describe_setting` text for each, so the format of these texts must stay as it
is. They are coarser than those of `fingerprint.py`, and ignore what training changes.
"""

import types
import zlib
from typing import Any

import numpy as np

from garage_lite.core.blueprint import Configurable
from garage_lite.core.modules import loaded_inspectors
from garage_lite.core.object_graph import SCALARS

_LONGEST_SEQUENCE = 16


def describe_setting(value: object) -> str:
    """A text that is equal, in any process, for equal numbers, texts, settings and functions.

    Any other object is described by its class alone.
    """
    if type(value) in SCALARS or isinstance(value, np.generic):
        return repr(value)
    if (type(value) is tuple or type(value) is list) and len(value) <= _LONGEST_SEQUENCE:
        return f"[{', '.join(map(describe_setting, value))}]"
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
        settings_by_group = [{k: describe_setting(v) for k, v in group.items()} for group in groups]
        return f"{type(value).__name__}({settings_by_group})"
    return type(value).__name__


def is_editable(value: object) -> bool:
    """Whether `describe_setting` would show an edit to this value, and not only its class."""
    is_simple = type(value) in (*SCALARS, types.FunctionType) or is_table_of_constants(value)
    return is_simple or bool(optimizer_settings(value))


def is_table_of_constants(value: Any) -> bool:
    """Whether it is a short dict, list or tuple of numbers and texts."""
    if type(value) not in (dict, list, tuple) or len(value) > _LONGEST_SEQUENCE:
        return False
    items = [*value, *value.values()] if type(value) is dict else value
    return SCALARS.issuperset(map(type, items))


def optimizer_settings(value: object) -> list[dict[str, object]] | None:
    """The settings of each group of a torch or Keras optimizer. None for any other object."""
    found = (inspector.optimizer_settings(value) for inspector in loaded_inspectors())
    return next(filter(None, found), None)
