"""Policies as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import joint_policies, policies
from garage_lite.tf.native import TFModule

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


class CategoricalCNNPolicy(TFModule, policies.CategoricalCNNPolicy):
    __doc__ = policies.CategoricalCNNPolicy.__doc__


class CategoricalMLPPolicy(TFModule, policies.CategoricalMLPPolicy):
    __doc__ = policies.CategoricalMLPPolicy.__doc__


class DeterministicMLPPolicy(TFModule, policies.DeterministicMLPPolicy):
    __doc__ = policies.DeterministicMLPPolicy.__doc__


class DiscreteCNNPolicy(TFModule, policies.DiscreteCNNPolicy):
    __doc__ = policies.DiscreteCNNPolicy.__doc__


class DiscreteQFArgmaxPolicy(TFModule, policies.DiscreteQFArgmaxPolicy):
    __doc__ = policies.DiscreteQFArgmaxPolicy.__doc__


class GaussianCNNPolicy(TFModule, policies.GaussianCNNPolicy):
    __doc__ = policies.GaussianCNNPolicy.__doc__


class GaussianMLPPolicy(TFModule, policies.GaussianMLPPolicy):
    __doc__ = policies.GaussianMLPPolicy.__doc__


class TanhGaussianMLPPolicy(TFModule, policies.TanhGaussianMLPPolicy):
    __doc__ = policies.TanhGaussianMLPPolicy.__doc__


class CategoricalGRUPolicy(TFModule, policies.CategoricalGRUPolicy):
    __doc__ = policies.CategoricalGRUPolicy.__doc__


class CategoricalLSTMPolicy(TFModule, policies.CategoricalLSTMPolicy):
    __doc__ = policies.CategoricalLSTMPolicy.__doc__


class DeterministicCNNPolicy(TFModule, policies.DeterministicCNNPolicy):
    __doc__ = policies.DeterministicCNNPolicy.__doc__


class GaussianGRUPolicy(TFModule, policies.GaussianGRUPolicy):
    __doc__ = policies.GaussianGRUPolicy.__doc__


class GaussianLSTMPolicy(TFModule, policies.GaussianLSTMPolicy):
    __doc__ = policies.GaussianLSTMPolicy.__doc__


class TanhGaussianCNNPolicy(TFModule, policies.TanhGaussianCNNPolicy):
    __doc__ = policies.TanhGaussianCNNPolicy.__doc__


class JointCNNPolicy(TFModule, joint_policies.JointCNNPolicy):
    __doc__ = joint_policies.JointCNNPolicy.__doc__


class JointMLPPolicy(TFModule, joint_policies.JointMLPPolicy):
    __doc__ = joint_policies.JointMLPPolicy.__doc__
