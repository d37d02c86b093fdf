"""Policies in NumPy, for acting. Their logic is in `garage_lite.components`."""

from garage_lite.components import policies
from garage_lite.np.native import NumpyModule

__all__ = [
    "CategoricalCNNPolicy",
    "CategoricalMLPPolicy",
    "DeterministicMLPPolicy",
    "DiscreteCNNPolicy",
    "DiscreteQFArgmaxPolicy",
    "GaussianCNNPolicy",
    "GaussianMLPPolicy",
    "TanhGaussianMLPPolicy",
]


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
