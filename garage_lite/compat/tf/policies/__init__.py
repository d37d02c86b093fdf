"""garage's TensorFlow policies."""

from garage_lite.compat.tf.policies.categorical_cnn_policy import CategoricalCNNPolicy
from garage_lite.compat.tf.policies.categorical_gru_policy import CategoricalGRUPolicy
from garage_lite.compat.tf.policies.categorical_lstm_policy import CategoricalLSTMPolicy
from garage_lite.compat.tf.policies.categorical_mlp_policy import CategoricalMLPPolicy
from garage_lite.compat.tf.policies.continuous_mlp_policy import ContinuousMLPPolicy
from garage_lite.compat.tf.policies.discrete_qf_argmax_policy import DiscreteQFArgmaxPolicy
from garage_lite.compat.tf.policies.gaussian_gru_policy import GaussianGRUPolicy
from garage_lite.compat.tf.policies.gaussian_lstm_policy import GaussianLSTMPolicy
from garage_lite.compat.tf.policies.gaussian_mlp_policy import GaussianMLPPolicy
from garage_lite.compat.tf.policies.gaussian_mlp_task_embedding_policy import (
    GaussianMLPTaskEmbeddingPolicy,
)
from garage_lite.compat.tf.policies.policy import Policy
from garage_lite.compat.tf.policies.task_embedding_policy import TaskEmbeddingPolicy

__all__ = [
    "CategoricalCNNPolicy",
    "CategoricalGRUPolicy",
    "CategoricalLSTMPolicy",
    "CategoricalMLPPolicy",
    "ContinuousMLPPolicy",
    "DiscreteQFArgmaxPolicy",
    "GaussianGRUPolicy",
    "GaussianLSTMPolicy",
    "GaussianMLPPolicy",
    "GaussianMLPTaskEmbeddingPolicy",
    "Policy",
    "TaskEmbeddingPolicy",
]
