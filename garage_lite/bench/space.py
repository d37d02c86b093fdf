"""The values that a sweep may give its settings."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite.core import ConfigError, Configurable, configurable
from garage_lite.core.settings import Real, check
from garage_lite.recipes.config_files import parse_value


@configurable
class Range(Configurable):
    """From `low` to `high`, both included. Two integers give integers.

    Attributes:
        log: Spread the draws evenly over the orders of magnitude.
    """

    low: float = field(kw_only=False)
    high: float = field(kw_only=False)
    log: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = (check("A range's bound", bound, Real) for bound in (self.low, self.high))
        if low >= high or (self.log and low <= 0):
            needed = "0 < low < high" if self.log else "low < high"
            raise ConfigError(f"This range needs {needed}, but goes from {low:g} to {high:g}.")
        self.is_whole = isinstance(self.low, int) and isinstance(self.high, int)

    def draw(self, rng: np.random.Generator) -> float:
        low, high = self.low, self.high + self.is_whole
        value = math.exp(rng.uniform(*np.log([low, high]))) if self.log else rng.uniform(low, high)
        # Three digits beyond those that the bounds share keep labels and folders readable.
        n_shared = max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        rounded = math.floor(value) if self.is_whole else float(f"{value:.{3 + n_shared}g}")
        return min(max(rounded, self.low), self.high)


class Space:
    """For each setting, a list of choices or a `Range`. Text is read as on the command line."""

    def __init__(self, axes: Mapping[str, Any]) -> None:
        if not isinstance(axes, Mapping) or not axes:
            raise ConfigError("A sweep needs settings to vary, such as lr=1e-4,1e-3.")
        self.axes = {name.replace("-", "_"): _axis(name, values) for name, values in axes.items()}

    def grid(self) -> list[dict[str, Any]]:
        for name, axis in self.axes.items():
            if isinstance(axis, Range):
                raise ConfigError(f"A grid needs a list of values for {name}. Or search at random.")
        points = itertools.product(*self.axes.values())
        return [dict(zip(self.axes, point, strict=True)) for point in points]

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        return {
            name: axis.draw(rng) if isinstance(axis, Range) else axis[rng.integers(len(axis))]
            for name, axis in self.axes.items()
        }

    def suggest(self, trial: Any) -> dict[str, Any]:
        """Ask an Optuna trial. It stores only plain choices, so those go by their text."""
        settings = {}
        for name, axis in self.axes.items():
            if isinstance(axis, Range):
                ask = trial.suggest_int if axis.is_whole else trial.suggest_float
                settings[name] = ask(name, axis.low, axis.high, log=axis.log)
            else:
                by_text = {repr(choice): choice for choice in axis}
                settings[name] = by_text[trial.suggest_categorical(name, list(by_text))]
        return settings

    def describe(self) -> dict[str, str]:
        return {
            name: repr(axis.arguments() if isinstance(axis, Range) else axis)
            for name, axis in self.axes.items()
        }


def _axis(name: str, values: Any) -> Any:
    if isinstance(values, str):
        if match := re.fullmatch(r"(log:)?(.+?)\.\.(.+)", values.strip()):
            return Range(parse_value(match[2]), parse_value(match[3]), log=bool(match[1]))
        parsed = parse_value(values)
        values = (
            parsed if isinstance(parsed, list | tuple) else [*map(parse_value, values.split(","))]
        )
    if isinstance(values, Range):
        return values
    if not isinstance(values, list | tuple | range) or not values:
        raise ConfigError(f"Vary {name} over a list of values or a Range, not {values!r}.")
    return list(values)
