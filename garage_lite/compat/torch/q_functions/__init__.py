"""garage's torch Q-functions."""

from garage_lite.compat.torch.q_functions.continuous_mlp_q_function import ContinuousMLPQFunction
from garage_lite.compat.torch.q_functions.discrete_cnn_q_function import DiscreteCNNQFunction
from garage_lite.compat.torch.q_functions.discrete_dueling_cnn_q_function import (
    DiscreteDuelingCNNQFunction,
)
from garage_lite.compat.torch.q_functions.discrete_mlp_q_function import DiscreteMLPQFunction

__all__ = [
    "ContinuousMLPQFunction",
    "DiscreteCNNQFunction",
    "DiscreteDuelingCNNQFunction",
    "DiscreteMLPQFunction",
]
