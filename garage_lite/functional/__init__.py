"""Pure maths, written once: distributions, losses, returns and running statistics."""

from garage_lite.functional.distributions import (
    Categorical,
    Deterministic,
    Distribution,
    Gaussian,
    Greedy,
    TanhGaussian,
)
from garage_lite.functional.losses import (
    clipped_surrogate_loss,
    huber_loss,
    mean_squared_error,
    q_learning_targets,
    standardize,
)
from garage_lite.functional.returns import (
    discounted_returns,
    generalized_advantages,
    n_step_returns,
)
from garage_lite.functional.statistics import RewardScaler, RunningMeanStd

__all__ = [
    "Categorical",
    "Deterministic",
    "Distribution",
    "Gaussian",
    "Greedy",
    "RewardScaler",
    "RunningMeanStd",
    "TanhGaussian",
    "clipped_surrogate_loss",
    "discounted_returns",
    "generalized_advantages",
    "huber_loss",
    "mean_squared_error",
    "n_step_returns",
    "q_learning_targets",
    "standardize",
]
