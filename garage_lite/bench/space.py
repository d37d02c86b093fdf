"""The values that a sweep may give its settings."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from garage_lite.core import ConfigError, Configurable, configurable
from garage_lite.core.settings import Real, check
from garage_lite.recipes.config_files import (
    SettingType,
    parse_value,
    read_settings,
    setting_name,
)
from garage_lite.recipes.config_syntax import Written

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

#: A value for each of the varied settings.
Point: TypeAlias = dict[str, Any]

_QUOTED_OR_PUNCTUATION = re.compile(r"""(?<!\w)(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|[][(){},]""")


@configurable
class Range(Configurable):
    """A setting's range, from `low` to `high` inclusive. If both are integers, so are the draws.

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
        low = self.low
        high = self.high + 1 if self.is_whole else self.high  # An integer draw is rounded down.
        value = math.exp(rng.uniform(*np.log([low, high]))) if self.log else rng.uniform(low, high)
        # Three digits beyond those that the bounds share keep labels and folders readable.
        n_shared = max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        rounded = math.floor(value) if self.is_whole else float(f"{value:.{3 + n_shared}g}")
        return min(max(rounded, self.low), self.high)


class Space:
    """For each setting, a list of choices or a `Range`. Text is read as on the command line.

    Args:
        own_types: The types of the settings that a user's algorithm adds.
    """

    def __init__(
        self, axes: Mapping[str, object], own_types: Mapping[str, SettingType] | None = None
    ) -> None:
        if not isinstance(axes, Mapping) or not axes:
            raise ConfigError("A sweep needs settings to vary, such as lr=1e-4,1e-3.")
        written = {setting_name(name): _axis(name, values) for name, values in axes.items()}
        if len(written) < len(axes):
            raise ConfigError(f"A sweep takes each setting once, but has {', '.join(axes)}.")
        self.axes = read_settings(written, own_types)

    def grid(self) -> list[Point]:
        for name, axis in self.axes.items():
            if isinstance(axis, Range):
                raise ConfigError(f"A grid needs a list of values for {name}. Or search at random.")
        points = itertools.product(*self.axes.values())
        return [dict(zip(self.axes, point, strict=True)) for point in points]

    def draw(self, rng: np.random.Generator) -> Point:
        return {
            name: axis.draw(rng) if isinstance(axis, Range) else axis[rng.integers(len(axis))]
            for name, axis in self.axes.items()
        }

    def suggest(self, trial: "BaseTrial") -> Point:
        """Ask an Optuna trial for a point. Optuna stores only plain choices, so it gets reprs."""
        settings: Point = {}
        for name, axis in self.axes.items():
            if isinstance(axis, Range) and axis.is_whole:
                settings[name] = trial.suggest_int(
                    name, int(axis.low), int(axis.high), log=axis.log
                )
            elif isinstance(axis, Range):
                settings[name] = trial.suggest_float(name, axis.low, axis.high, log=axis.log)
            else:
                by_text = {repr(choice): choice for choice in axis}
                settings[name] = by_text[trial.suggest_categorical(name, list(by_text))]
        return settings

    def label(self, point: Point) -> str:
        """Such as "lr=0.001,hidden_sizes=64x64". It names a folder, so each point's is unique."""
        parts = []
        for name, value in point.items():
            choices = () if isinstance(self.axes[name], Range) else self.axes[name]
            is_ambiguous = any(_text(other) == _text(value) and other != value for other in choices)
            parts.append(f"{name}={repr(value) if is_ambiguous else _text(value)}")
        return ",".join(parts)

    def describe(self) -> dict[str, str]:
        return {
            name: repr(axis.arguments() if isinstance(axis, Range) else axis)
            for name, axis in self.axes.items()
        }


def _axis(name: str, values: object) -> Range | list[object]:
    if isinstance(values, str):
        values = _range(values.strip()) or [Written(item) for item in _choices(name, values)]
    if isinstance(values, Range):
        return values
    if not isinstance(values, list | tuple | range) or not values:
        raise ConfigError(f"Vary {name} over a list of values or a Range, not {values!r}.")
    return list(values)


def _range(text: str) -> Range | None:
    """The range that "1..5" or "log:1e-4..1e-2" names. None for other texts, such as paths."""
    match = re.fullmatch(r"(log:)?\s*([-+]?\.?\d[^/\\]*?)\.\.([^/\\]+)", text)
    if match is None:
        return None
    return Range(parse_value(match[2]), parse_value(match[3]), log=bool(match[1]))


def _choices(name: str, text: str) -> list[str]:
    """The items of the text `a,b`, which may also be written `[a,b]` or `(a,b)`."""
    items = _split(name, text)
    only = items[0] if len(items) == 1 and not text.rstrip().endswith(",") else ""
    if only[:1] + only[-1:] in ("[]", "()"):
        items = _split(name, only[1:-1])
    if not all(items):
        raise ConfigError(f"The values of {name} have a gap in {text!r}. Write none, or ''.")
    return items


def _split(name: str, text: str) -> list[str]:
    """Split the text at the commas that are outside brackets and quotes."""
    items = []
    start = depth = 0
    for token in _QUOTED_OR_PUNCTUATION.finditer(text):
        if token[0] in "[({":
            depth += 1
        elif token[0] in "])}":
            depth -= 1
        if depth < 0:
            break
        if token[0] == "," and depth == 0:
            items.append(text[start : token.start()].strip())
            start = token.end()
    if depth:
        raise ConfigError(
            f"The brackets in the values of {name} do not match: {text!r}. Close them, or put a "
            "text that holds one in quotes."
        )
    return [*items, text[start:].strip()] if text[start:].strip() else items


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return "x".join(map(_text, value)) or "[]"
    return str(value)
