"""What the off-policy algorithms need of TensorFlow."""

from typing import Any

from garage_lite.compat._functions import read_optimizer
from garage_lite.compat.tf._optimizer_settings import optimizer_settings


def optimizer_for(optimizer: Any, lr: Any, l2_weight: float = 0) -> dict[str, Any]:
    """Keywords of `Backend.optimizer`, for a class or a pair of a class and its arguments.

    Args:
        l2_weight: That of the sum of the squared weights in the loss.
    """
    cls, keywords = read_optimizer(optimizer, learning_rate=lr)
    return {**optimizer_settings(cls, **keywords), "weight_decay": 2 * l2_weight}
