"""Fingerprints: short texts that are the same for equal code or data, in any process.

A resumed run compares them with stored ones, to tell whether a script or an env has changed.
Snapshots hold these texts, so their format must stay as it is.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import math
import pathlib
import types
import zlib
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import bytecode

SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic)

# Limits on the work for one value, which may be a whole data set.
_MAX_ITEMS, _MAX_ARRAY_ITEMS, _MAX_DEPTH = 5_000, 100_000, 6
_MAX_LENGTH = 40


def fingerprint(value: object) -> str:
    """A short value as it is written, such as "0.99", or else its type and a checksum.

    Of an object that is neither data nor a function, only the class and the attributes that are
    numbers, texts or arrays count.
    """
    try:
        text = _Writer().write(value, 0)
    except Exception:  # An object's own code may raise anything.
        text = f"a {type(value).__name__}"
    if len(text) <= _MAX_LENGTH and not isinstance(value, types.FunctionType):
        return text
    return f"{kind_of(value)} #{zlib.crc32(text.encode(errors='replace')):08x}"


def kind_of(value: object) -> str:
    """The name of the value's type, with the shape if it is an array."""
    name = type(value).__name__
    return f"{name}{value.shape}" if isinstance(value, np.ndarray) else name


class _Writer:
    """Writes a value as text. Of a large value, it writes only a sample."""

    def __init__(self) -> None:
        self._n_left = _MAX_ITEMS
        self._is_in_function = False

    def write(self, value: Any, depth: int) -> str:
        self._n_left -= 1
        if isinstance(value, str | bytes) and len(value) > _MAX_ARRAY_ITEMS:
            return f"{len(value)}: {value[:: len(value) // _MAX_ITEMS]!r}"
        if isinstance(value, SCALARS):
            return repr(value.item() if isinstance(value, np.generic) else value)
        if depth > _MAX_DEPTH:
            return "..."
        if isinstance(value, list | tuple) and len(value) > _MAX_ITEMS:
            return f"{len(value)}: {self._join(value[:: len(value) // 100], depth)}"
        match value:
            case list() | tuple() | collections.deque():
                return f"[{self._join(value, depth)}]"
            case dict():
                return f"{{{self._join(value.items(), depth)}}}"
            case set() | frozenset() if len(value) <= _MAX_ITEMS:  # Their order varies.
                return f"{{{', '.join(sorted(_Writer().write(v, depth + 1) for v in value))}}}"
            case np.ndarray():
                return self._array(value, depth)
            case enum.Enum() | pathlib.PurePath() | range() | np.dtype():
                return str(value)
            case type():
                return value.__name__
            case types.CodeType():
                return self._join([value.co_code, value.co_names, value.co_consts], depth - 2)
            case types.FunctionType():
                return self._function(value, depth)
            case types.BuiltinFunctionType() | types.MethodType() | types.ModuleType() | np.ufunc():
                return value.__name__
            case functools.partial():
                return self._join([value.func, value.args, value.keywords], depth)
            case gymnasium.spaces.Box():
                return self._join([value.dtype, value.low, value.high], depth)
            case gymnasium.spaces.Dict() | gymnasium.spaces.Tuple():
                return self.write(value.spaces, depth)
            case gymnasium.Space() if type(value).__repr__ is not object.__repr__:
                return repr(value)
        if hasattr(type(value), "__array__"):  # Such as a tensor or a data frame.
            with contextlib.suppress(Exception):
                shape = value.shape
                if math.prod(shape) > _MAX_ARRAY_ITEMS:  # It may be on a disk, so it is not read.
                    return f"a {type(value).__name__}{tuple(shape)}"
                return self._array(np.asarray(value), depth)
        if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
            return self.write(vars(value), depth)
        # A function counts as unchanged even if the objects that it refers to change.
        attributes = {} if self._is_in_function else getattr(value, "__dict__", {})
        simple = [(k, v) for k, v in attributes.items() if isinstance(v, (*SCALARS, np.ndarray))]
        return f"a {type(value).__name__} {self._join(simple, depth)}".rstrip()

    def _join(self, items: Iterable[object], depth: int) -> str:
        texts = []
        for item in items:
            if self._n_left < 0:
                break
            texts.append(self.write(item, depth + 1))
        return ", ".join(texts)

    def _array(self, array: np.ndarray, depth: int) -> str:
        if array.dtype.hasobject or array.size <= 4:
            return f"[{self._join(array.flat, depth)}]"
        if array.size > _MAX_ARRAY_ITEMS:
            items = array.flat[:: array.size // _MAX_ARRAY_ITEMS | 1].tobytes()
        else:
            items = array.tobytes()
        return f"{kind_of(array)} #{zlib.crc32(items):08x}"

    def _function(self, function: types.FunctionType, depth: int) -> str:
        names = sorted(bytecode.globals_read(function.__code__) & function.__globals__.keys())
        used = (function.__globals__[name] for name in names if not name.startswith("__"))
        values: list[object] = [value for value in used if isinstance(value, (*SCALARS, tuple))]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is empty.
                values.append(cell.cell_contents)
        defaults = function.__defaults__, function.__kwdefaults__
        was_in_function = self._is_in_function
        self._is_in_function = True
        text = self._join([function.__code__, defaults, values], depth)
        self._is_in_function = was_in_function
        return text
