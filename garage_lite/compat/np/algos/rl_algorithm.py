"""The base of users' own algorithms."""

import abc
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from garage_lite.compat.trainer import Trainer


class RLAlgorithm(abc.ABC):
    """What a `Trainer` trains. It samples with the attribute `_sampler`, if there is one."""

    @abc.abstractmethod
    def train(self, trainer: "Trainer") -> float | None:
        """Loop over `trainer.step_epochs()`, and return the last average return."""
