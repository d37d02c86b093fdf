"""Pure maths, written once: distributions, losses, returns and running statistics."""

from garage_lite.functional.aggregates import interquartile_mean, stratified_interval
from garage_lite.functional.distributions import (
    Categorical,
    Deterministic,
    Distribution,
    Gaussian,
    Greedy,
    TanhGaussian,
)
from garage_lite.functional.joint import Bernoulli, Joint, MultiCategorical
from garage_lite.functional.linear_algebra import conjugate_gradient
from garage_lite.functional.losses import (
    bootstrapped_targets,
    clipped_surrogate_loss,
    huber_loss,
    mean_squared_error,
    policy_gradient_loss,
    project_onto_atoms,
    q_learning_targets,
    quantile_huber_losses,
    standardize,
    weighted_mean,
)
from garage_lite.functional.returns import (
    discounted_returns,
    generalized_advantages,
    n_step_returns,
)
from garage_lite.functional.statistics import RewardScaler, RunningMeanStd

__all__ = [
    "Bernoulli",
    "Categorical",
    "Deterministic",
    "Distribution",
    "Gaussian",
    "Greedy",
    "Joint",
    "MultiCategorical",
    "RewardScaler",
    "RunningMeanStd",
    "TanhGaussian",
    "bootstrapped_targets",
    "clipped_surrogate_loss",
    "conjugate_gradient",
    "discounted_returns",
    "generalized_advantages",
    "huber_loss",
    "interquartile_mean",
    "mean_squared_error",
    "n_step_returns",
    "policy_gradient_loss",
    "project_onto_atoms",
    "q_learning_targets",
    "quantile_huber_losses",
    "standardize",
    "stratified_interval",
    "weighted_mean",
]
