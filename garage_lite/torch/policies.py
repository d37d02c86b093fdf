"""Policies as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import joint_policies, policies
from garage_lite.torch.native import TorchModule

__all__ = [
    "CategoricalCNNPolicy",
    "CategoricalGRUPolicy",
    "CategoricalLSTMPolicy",
    "CategoricalMLPPolicy",
    "DeterministicCNNPolicy",
    "DeterministicMLPPolicy",
    "DiscreteCNNPolicy",
    "DiscreteQFArgmaxPolicy",
    "GaussianCNNPolicy",
    "GaussianGRUPolicy",
    "GaussianLSTMPolicy",
    "GaussianMLPPolicy",
    "JointCNNPolicy",
    "JointMLPPolicy",
    "TanhGaussianCNNPolicy",
    "TanhGaussianMLPPolicy",
]


class CategoricalCNNPolicy(TorchModule, policies.CategoricalCNNPolicy):
    __doc__ = policies.CategoricalCNNPolicy.__doc__


class CategoricalMLPPolicy(TorchModule, policies.CategoricalMLPPolicy):
    __doc__ = policies.CategoricalMLPPolicy.__doc__


class DeterministicMLPPolicy(TorchModule, policies.DeterministicMLPPolicy):
    __doc__ = policies.DeterministicMLPPolicy.__doc__


class DiscreteCNNPolicy(TorchModule, policies.DiscreteCNNPolicy):
    __doc__ = policies.DiscreteCNNPolicy.__doc__


class DiscreteQFArgmaxPolicy(TorchModule, policies.DiscreteQFArgmaxPolicy):
    __doc__ = policies.DiscreteQFArgmaxPolicy.__doc__


class GaussianCNNPolicy(TorchModule, policies.GaussianCNNPolicy):
    __doc__ = policies.GaussianCNNPolicy.__doc__


class GaussianMLPPolicy(TorchModule, policies.GaussianMLPPolicy):
    __doc__ = policies.GaussianMLPPolicy.__doc__


class TanhGaussianMLPPolicy(TorchModule, policies.TanhGaussianMLPPolicy):
    __doc__ = policies.TanhGaussianMLPPolicy.__doc__


class CategoricalGRUPolicy(TorchModule, policies.CategoricalGRUPolicy):
    __doc__ = policies.CategoricalGRUPolicy.__doc__


class CategoricalLSTMPolicy(TorchModule, policies.CategoricalLSTMPolicy):
    __doc__ = policies.CategoricalLSTMPolicy.__doc__


class DeterministicCNNPolicy(TorchModule, policies.DeterministicCNNPolicy):
    __doc__ = policies.DeterministicCNNPolicy.__doc__


class GaussianGRUPolicy(TorchModule, policies.GaussianGRUPolicy):
    __doc__ = policies.GaussianGRUPolicy.__doc__


class GaussianLSTMPolicy(TorchModule, policies.GaussianLSTMPolicy):
    __doc__ = policies.GaussianLSTMPolicy.__doc__


class TanhGaussianCNNPolicy(TorchModule, policies.TanhGaussianCNNPolicy):
    __doc__ = policies.TanhGaussianCNNPolicy.__doc__


class JointCNNPolicy(TorchModule, joint_policies.JointCNNPolicy):
    __doc__ = joint_policies.JointCNNPolicy.__doc__


class JointMLPPolicy(TorchModule, joint_policies.JointMLPPolicy):
    __doc__ = joint_policies.JointMLPPolicy.__doc__
