"""garage's torch policies."""

from garage_lite.compat.torch.policies.categorical_cnn_policy import CategoricalCNNPolicy
from garage_lite.compat.torch.policies.context_conditioned_policy import ContextConditionedPolicy
from garage_lite.compat.torch.policies.deterministic_mlp_policy import DeterministicMLPPolicy
from garage_lite.compat.torch.policies.discrete_cnn_policy import DiscreteCNNPolicy
from garage_lite.compat.torch.policies.discrete_qf_argmax_policy import DiscreteQFArgmaxPolicy
from garage_lite.compat.torch.policies.gaussian_mlp_policy import GaussianMLPPolicy
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.compat.torch.policies.tanh_gaussian_mlp_policy import TanhGaussianMLPPolicy

__all__ = [
    "CategoricalCNNPolicy",
    "ContextConditionedPolicy",
    "DeterministicMLPPolicy",
    "DiscreteCNNPolicy",
    "DiscreteQFArgmaxPolicy",
    "GaussianMLPPolicy",
    "Policy",
    "TanhGaussianMLPPolicy",
]
