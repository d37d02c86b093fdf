"""Turns what was recorded in dowel's table into plain values, once for all the logs."""

import json
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from garage_lite.core._dowel import dowel

#: Values are `None`, Python numbers, text or `dowel.Histogram`s.
Row: TypeAlias = dict[str, object]

Histogram = dowel.Histogram


class Unit(NamedTuple):
    """What progress is counted in: the column that has the count, and the console's word for it."""

    column: str
    word: str


EPOCH = "Epoch"
ENV_STEPS = Unit("TotalEnvSteps", "steps")
GRADIENT_STEPS = Unit("GradientSteps", "gradient steps")


class Writer:
    """The base of each log. A subclass overrides the methods for what it writes."""

    def __str__(self) -> str:
        return "the console"

    def write_message(self, message: str) -> None: ...

    def write_row(self, row: Row, step: int) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None:
        self.flush()


class FileWriter(Writer):
    """A log in a file. It writes in `flush`, and keeps what fails for the next `flush`."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)


def plain(value: object) -> object:
    """A value as a row holds it, or a `TypeError` for what no log can hold, such as a figure.

    An array or tensor of one element becomes that element, and a larger one JSON text.
    """
    if value is None or type(value) in (float, int, bool, str):
        return value
    if isinstance(value, Histogram):
        return value.copy()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=_elements)
    elements = only = _elements(value)
    while isinstance(only, list) and len(only) == 1:
        only = only[0]
    if isinstance(only, float | int | str):
        return only
    return json.dumps(elements, default=_elements)


def _elements(value: object) -> object:
    """An array or a tensor of any framework as nested lists of Python values."""
    if hasattr(value, "tolist"):  # NumPy and torch, on any device and with or without a gradient.
        elements = value.tolist()
    elif hasattr(value, "numpy"):  # TensorFlow.
        elements = np.asarray(value.numpy()).tolist()
    else:
        elements = np.asarray(value).tolist()
    if elements is value or isinstance(elements, np.generic):
        raise TypeError(f"A {type(value).__name__} cannot be logged.")
    return elements
