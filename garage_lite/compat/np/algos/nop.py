"""An algorithm that does nothing."""

from typing import TYPE_CHECKING

from garage_lite.compat.np.algos.rl_algorithm import RLAlgorithm

if TYPE_CHECKING:
    from garage_lite.compat.trainer import Trainer


class NOP(RLAlgorithm):
    """Neither samples nor learns. It stands in for an algorithm in tests."""

    def train(self, trainer: "Trainer") -> None:
        del trainer  # It runs no epochs.

    def init_opt(self) -> None:
        """There is no optimizer to make."""

    def optimize_policy(self, paths: object) -> None:
        del paths  # It learns nothing.
