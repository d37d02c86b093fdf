"""What the off-policy algorithms need of TensorFlow."""

from garage_lite.compat._functions import _Default, read_optimizer
from garage_lite.compat._types import OptimizerChoice, OptimizerSettings
from garage_lite.compat.tf._optimizer_settings import optimizer_settings


def optimizer_for(
    optimizer: OptimizerChoice, lr: float | _Default, l2_weight: float = 0
) -> OptimizerSettings:
    """Keywords of `Backend.optimizer`, for a class or a pair of a class and its arguments.

    Args:
        l2_weight: The loss gains `l2_weight * sum(w²)`, whose gradient is `2 * l2_weight * w`.
    """
    cls, keywords = read_optimizer(optimizer, learning_rate=lr)
    return {**optimizer_settings(cls, **keywords), "weight_decay": 2 * l2_weight}
