"""Values that change over a run."""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Annotated, Any

from garage_lite.core.blueprint import Configurable, configurable
from garage_lite.core.settings import Fraction, NonNegative, check


@configurable
class Linear(Configurable):
    """Goes from `start` to `end` over the first `fraction` of a run, and then stays."""

    start: NonNegative = field(kw_only=False)
    end: NonNegative = field(default=0.0, kw_only=False)
    fraction: Fraction = 1.0

    def __call__(self, progress: float) -> float:
        if progress >= self.fraction:
            return self.end
        return self.start + (self.end - self.start) * progress / self.fraction

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linear) and self.arguments() == other.arguments()

    def __hash__(self) -> int:
        return hash((self.start, self.end, self.fraction))

    def __repr__(self) -> str:
        return f"Linear({self.start}, {self.end}, fraction={self.fraction})"


def _schedule(value: Any) -> Any:
    try:
        if isinstance(value, Mapping):
            return Linear(**value)
        return value if callable(value) else check("", value, NonNegative)
    except (TypeError, ValueError):
        raise ValueError(
            "a number of at least 0, or a schedule such as {'start': 0.001, 'end': 0}"
        ) from None


#: A constant, or a function of the run's progress from 0 to 1.
Schedule = Annotated[float | Callable[[float], float], _schedule]


def value_at(schedule: Schedule, progress: float) -> float:
    return float(schedule(progress)) if callable(schedule) else schedule
