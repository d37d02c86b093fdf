"""Values that change over a run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Annotated, Any

from garage_lite.core.blueprint import Configurable, configurable
from garage_lite.core.errors import ConfigError, unknown_name
from garage_lite.core.settings import Fraction, NonNegative, check

_SHAPES = ("linear", "cosine", "exponential")


@configurable
class Linear(Configurable):
    """Goes from `start` to `end` over the first `fraction` of a run, and then stays.

    Attributes:
        shape: "linear" is a straight line and "cosine" half a wave. "exponential" changes by equal
            factors, so it needs `start` and `end` above 0.
    """

    start: NonNegative = field(kw_only=False)
    end: NonNegative = field(default=0.0, kw_only=False)
    fraction: Fraction = 1.0
    shape: str = "linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shape not in _SHAPES:
            raise ConfigError(unknown_name("shape", self.shape, _SHAPES))
        if self.shape == "exponential" and not (self.start > 0 and self.end > 0):
            raise ConfigError("An exponential schedule needs a start and an end above 0.")

    def arguments(self) -> dict[str, Any]:
        """The arguments of the constructor, without `shape` for a straight line."""
        arguments = super().arguments()
        if self.shape == "linear":
            arguments.pop("shape", None)
        return arguments

    def __call__(self, progress: float) -> float:
        if progress >= self.fraction:
            return self.end
        if self.shape == "cosine":
            share = (1 - math.cos(math.pi * progress / self.fraction)) / 2
            return self.start + (self.end - self.start) * share
        if self.shape == "exponential":
            return self.start * math.pow(self.end / self.start, progress / self.fraction)
        return self.start + (self.end - self.start) * progress / self.fraction

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linear) and self.arguments() == other.arguments()

    def __hash__(self) -> int:
        return hash((self.start, self.end, self.fraction, self.shape))

    def __repr__(self) -> str:
        shape = "" if self.shape == "linear" else f", shape={self.shape!r}"
        return f"Linear({self.start}, {self.end}, fraction={self.fraction}{shape})"


def _schedule(value: object) -> object:
    """Check a `Schedule` setting. A dict, as a config file gives it, becomes a `Linear`."""
    expected = "a number of at least 0, or a schedule such as {'start': 0.001, 'end': 0}"
    try:
        if isinstance(value, Mapping):
            return Linear(**value)
        return value if callable(value) else check("", value, NonNegative)
    except ConfigError as error:
        cause = f" ({error})" if isinstance(value, Mapping) else ""
        raise ValueError(expected + cause) from None
    except TypeError:  # It lacks a start, or has a key that is no string.
        raise ValueError(expected) from None


#: A constant, or a function of the run's progress from 0 to 1.
Schedule = Annotated[float | Callable[[float], float], _schedule]


def value_at(schedule: Schedule, progress: float) -> float:
    """The value of a constant or a schedule at this progress, from 0 to 1."""
    return float(schedule(progress)) if callable(schedule) else schedule
