"""Policies in NumPy, for acting. Their logic is in `garage_lite.components`."""

from garage_lite.components import joint_policies, policies, scripted
from garage_lite.np.native import NumpyModule

__all__ = [
    "CategoricalCNNPolicy",
    "CategoricalGRUPolicy",
    "CategoricalLSTMPolicy",
    "CategoricalMLPPolicy",
    "DeterministicCNNPolicy",
    "DeterministicMLPPolicy",
    "DiscreteCNNPolicy",
    "DiscreteQFArgmaxPolicy",
    "FixedPolicy",
    "GaussianCNNPolicy",
    "GaussianGRUPolicy",
    "GaussianLSTMPolicy",
    "GaussianMLPPolicy",
    "JointCNNPolicy",
    "JointMLPPolicy",
    "ScriptedPolicy",
    "TanhGaussianCNNPolicy",
    "TanhGaussianMLPPolicy",
    "UniformRandomPolicy",
]


class FixedPolicy(NumpyModule, scripted.FixedPolicy):
    __doc__ = scripted.FixedPolicy.__doc__


class ScriptedPolicy(NumpyModule, scripted.ScriptedPolicy):
    __doc__ = scripted.ScriptedPolicy.__doc__


class UniformRandomPolicy(NumpyModule, scripted.UniformRandomPolicy):
    __doc__ = scripted.UniformRandomPolicy.__doc__


class CategoricalCNNPolicy(NumpyModule, policies.CategoricalCNNPolicy):
    __doc__ = policies.CategoricalCNNPolicy.__doc__


class CategoricalMLPPolicy(NumpyModule, policies.CategoricalMLPPolicy):
    __doc__ = policies.CategoricalMLPPolicy.__doc__


class DeterministicMLPPolicy(NumpyModule, policies.DeterministicMLPPolicy):
    __doc__ = policies.DeterministicMLPPolicy.__doc__


class DiscreteCNNPolicy(NumpyModule, policies.DiscreteCNNPolicy):
    __doc__ = policies.DiscreteCNNPolicy.__doc__


class DiscreteQFArgmaxPolicy(NumpyModule, policies.DiscreteQFArgmaxPolicy):
    __doc__ = policies.DiscreteQFArgmaxPolicy.__doc__


class GaussianCNNPolicy(NumpyModule, policies.GaussianCNNPolicy):
    __doc__ = policies.GaussianCNNPolicy.__doc__


class GaussianMLPPolicy(NumpyModule, policies.GaussianMLPPolicy):
    __doc__ = policies.GaussianMLPPolicy.__doc__


class TanhGaussianMLPPolicy(NumpyModule, policies.TanhGaussianMLPPolicy):
    __doc__ = policies.TanhGaussianMLPPolicy.__doc__


class CategoricalGRUPolicy(NumpyModule, policies.CategoricalGRUPolicy):
    __doc__ = policies.CategoricalGRUPolicy.__doc__


class CategoricalLSTMPolicy(NumpyModule, policies.CategoricalLSTMPolicy):
    __doc__ = policies.CategoricalLSTMPolicy.__doc__


class DeterministicCNNPolicy(NumpyModule, policies.DeterministicCNNPolicy):
    __doc__ = policies.DeterministicCNNPolicy.__doc__


class GaussianGRUPolicy(NumpyModule, policies.GaussianGRUPolicy):
    __doc__ = policies.GaussianGRUPolicy.__doc__


class GaussianLSTMPolicy(NumpyModule, policies.GaussianLSTMPolicy):
    __doc__ = policies.GaussianLSTMPolicy.__doc__


class TanhGaussianCNNPolicy(NumpyModule, policies.TanhGaussianCNNPolicy):
    __doc__ = policies.TanhGaussianCNNPolicy.__doc__


class JointCNNPolicy(NumpyModule, joint_policies.JointCNNPolicy):
    __doc__ = joint_policies.JointCNNPolicy.__doc__


class JointMLPPolicy(NumpyModule, joint_policies.JointMLPPolicy):
    __doc__ = joint_policies.JointMLPPolicy.__doc__
