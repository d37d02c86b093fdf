"""Policies as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import policies
from garage_lite.tf.native import TFModule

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
