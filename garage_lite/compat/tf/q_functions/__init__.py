"""garage's TensorFlow Q-functions."""

from garage_lite.compat.tf.q_functions.continuous_cnn_q_function import ContinuousCNNQFunction
from garage_lite.compat.tf.q_functions.continuous_mlp_q_function import ContinuousMLPQFunction
from garage_lite.compat.tf.q_functions.discrete_cnn_q_function import DiscreteCNNQFunction
from garage_lite.compat.tf.q_functions.discrete_mlp_dueling_q_function import (
    DiscreteMLPDuelingQFunction,
)
from garage_lite.compat.tf.q_functions.discrete_mlp_q_function import DiscreteMLPQFunction

__all__ = [
    "ContinuousCNNQFunction",
    "ContinuousMLPQFunction",
    "DiscreteCNNQFunction",
    "DiscreteMLPDuelingQFunction",
    "DiscreteMLPQFunction",
]
