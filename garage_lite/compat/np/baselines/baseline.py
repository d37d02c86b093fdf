"""The base of baselines that are fitted to whole episodes."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

#: One episode: arrays with a row for each step, under names such as "observations".
Path: TypeAlias = Mapping[str, Any]


class Baseline(abc.ABC):
    """Estimates the return from each step on, to lower the variance of a policy gradient."""

    @abc.abstractmethod
    def fit(self, paths: Sequence[Path]) -> None:
        """Learn to predict the `returns` of these episodes."""

    @abc.abstractmethod
    def predict(self, paths: Path) -> np.ndarray:
        """A value for each step of one episode."""
