"""Policies as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import policies
from garage_lite.torch.native import TorchModule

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
