"""Types for settings. Annotating a `configurable` field with one checks and converts its value.

Each is `Annotated[type, converter, ...]`. A converter returns the value in its proper type, or
raises a `ValueError` whose text says what was expected, such as "a number above 0".
"""

import math
import numbers
import types
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np

from garage_lite.core.errors import ConfigError

MAX_BATCH_SIZE = 100_000_000
MAX_LAYERS = 5_000
MAX_WIDTH = 100_000
#: The most weights in one layer, and in all hidden layers of one network together.
MAX_WEIGHTS = 1_000_000_000

_MAX_CHARACTERS_SHOWN = 300
_Number = TypeVar("_Number", int, float)
_Size = TypeVar("_Size", int, tuple[int, ...])


def _is_finite(number: float) -> bool:
    try:
        return math.isfinite(number)
    except OverflowError:  # A whole number beyond every float.
        return False


def _number(
    expected: str, accepts: Callable[[float], bool], kind: type[_Number]
) -> Callable[[object], _Number]:
    """A converter to `kind` for the finite numbers that `accepts` allows."""

    def convert(value: Any) -> _Number:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not (is_number and _is_finite(value) and accepts(value)):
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


def at_most(limit: int) -> Callable[[_Size], _Size]:
    """A converter that limits a number, or each number of a tuple. List it after the others."""

    def convert(value: _Size) -> _Size:
        if isinstance(value, tuple) and max(value, default=0) > limit:
            raise ValueError(f"a list of numbers of at most {limit:,}")
        if not isinstance(value, tuple) and value > limit:
            raise ValueError(f"at most {limit:,}")
        return value

    return convert


def _layers(widths: tuple[int, ...]) -> tuple[int, ...]:
    if len(widths) > MAX_LAYERS:
        raise ValueError(f"a list of at most {MAX_LAYERS:,} layers")
    return widths


def _flag(value: object) -> bool:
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

# Counts that decide how much is allocated. Their limits lie far above real use, and catch slips
# such as n_envs=1e6. docs/limits.md lists them.
BufferSize = Annotated[Count, at_most(1_000_000_000)]
BatchSize = Annotated[Count, at_most(MAX_BATCH_SIZE)]
RowCount = Annotated[Count, at_most(2_000_000)]  # Rows that go through a network at once.
EnvCount = Annotated[Count, at_most(300_000)]
Repeats = Annotated[Count, at_most(1_000_000)]  # Steps or passes whose samples are drawn at once.
TaskCount = Annotated[Natural, at_most(10_000_000)]
PopulationSize = Annotated[Count, at_most(100_000)]
Span = Annotated[Count, at_most(100_000)]  # Consecutive steps that are held together.
Width = Annotated[Count, at_most(MAX_WIDTH)]
Widths = Annotated[Sizes, at_most(MAX_WIDTH), _layers]
WorkerCount = Annotated[Count, at_most(10_000)]
ImageSide = Annotated[Count, at_most(10_000)]
FrameCount = Annotated[Count, at_most(10_000)]
AtomCount = Annotated[Count, at_most(5_000)]
CoreCount = Annotated[Count, at_most(1_024)]  # Threads or processes on one machine.
EnsembleSize = Annotated[Count, at_most(1_000)]


def check(name: str, value: object, annotation: object) -> Any:
    """Check a setting's value by its annotation, and return the converted value.

    Only `bool` and `Annotated` types are checked, also in the form `X | None`.

    Raises:
        ConfigError: If the value does not fit. The message names the setting.
    """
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
            shown = repr(value)
            if len(shown) > _MAX_CHARACTERS_SHOWN:
                shown = f"{shown[:_MAX_CHARACTERS_SHOWN]} ..."
            message = f"{name} must be {expected}, not {shown}."
            if type(value) is tuple and _sizes not in converters:
                message += " A comma makes a list."
            raise ConfigError(message) from None
    return value
