"""Types for settings. Annotating a `configurable` field with one checks and converts its value."""

import math
import numbers
import types
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from garage_lite.core.errors import ConfigError


def _number(expected: str, accepts: Callable[[Any], bool], kind: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not (is_number and math.isfinite(value) and accepts(value)):
            raise ValueError(expected)
        return kind(value)

    return convert


_count = _number("a whole number of at least 1", lambda x: x >= 1 and x == int(x), int)
_natural = _number("a whole number of at least 0", lambda x: x >= 0 and x == int(x), int)


def _sizes(value: Any) -> tuple[int, ...]:
    try:
        return tuple(_count(size) for size in (value if np.ndim(value) else [value]))
    except ValueError:
        raise ValueError("a list of whole numbers of at least 1, such as [64, 64]") from None


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError("true or false")
    return bool(value)


Count = Annotated[int, _count]
Natural = Annotated[int, _natural]
Real = Annotated[float, _number("a finite number", lambda x: True, float)]
Positive = Annotated[float, _number("a number above 0", lambda x: x > 0, float)]
NonNegative = Annotated[float, _number("a number of at least 0", lambda x: x >= 0, float)]
Fraction = Annotated[float, _number("a number from 0 to 1", lambda x: 0 <= x <= 1, float)]
Sizes = Annotated[Sequence[int], _sizes]


def check(name: str, value: Any, annotation: Any) -> Any:
    """The value as its annotation wants it, or a `ConfigError` that names the setting."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        options = [option for option in typing.get_args(annotation) if option is not type(None)]
        if len(options) != 1 or value is None:
            return value
        annotation = options[0]
    converters = [_flag] if annotation is bool else getattr(annotation, "__metadata__", [])
    for convert in converters:
        try:
            value = convert(value)
        except ValueError as expected:
            hint = " A comma makes a list." * (type(value) is tuple and convert is not _sizes)
            raise ConfigError(f"{name} must be {expected}, not {value!r}.{hint}") from None
    return value
