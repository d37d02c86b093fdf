"""Q-functions as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import q_functions
from garage_lite.torch.native import TorchModule

__all__ = [
    "ContinuousCNNQFunction",
    "ContinuousMLPQFunction",
    "DiscreteCNNQFunction",
    "DiscreteMLPQFunction",
]


class ContinuousCNNQFunction(TorchModule, q_functions.ContinuousCNNQFunction):
    __doc__ = q_functions.ContinuousCNNQFunction.__doc__


class ContinuousMLPQFunction(TorchModule, q_functions.ContinuousQFunction):
    __doc__ = q_functions.ContinuousQFunction.__doc__


class DiscreteCNNQFunction(TorchModule, q_functions.DiscreteCNNQFunction):
    __doc__ = q_functions.DiscreteCNNQFunction.__doc__


class DiscreteMLPQFunction(TorchModule, q_functions.DiscreteQFunction):
    __doc__ = q_functions.DiscreteQFunction.__doc__
