"""The base of users' own algorithms."""

import abc
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from garage_lite.compat.trainer import Trainer


class RLAlgorithm(abc.ABC):
    """An algorithm for a `Trainer`, which collects with the algorithm's `_sampler`, if any."""

    @abc.abstractmethod
    def train(self, trainer: "Trainer") -> float | None:
        """Loop over `trainer.step_epochs()`, and return the last average return."""
