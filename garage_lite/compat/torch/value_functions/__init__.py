"""garage's torch value functions."""

from garage_lite.compat.torch.value_functions.gaussian_mlp_value_function import (
    GaussianMLPValueFunction,
)
from garage_lite.compat.torch.value_functions.value_function import ValueFunction

__all__ = [
    "GaussianMLPValueFunction",
    "ValueFunction",
]
