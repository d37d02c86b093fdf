"""Q-functions as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import q_functions
from garage_lite.tf.native import TFModule

__all__ = [
    "ContinuousCNNQFunction",
    "ContinuousMLPQFunction",
    "DiscreteCNNQFunction",
    "DiscreteMLPQFunction",
]


class ContinuousCNNQFunction(TFModule, q_functions.ContinuousCNNQFunction):
    __doc__ = q_functions.ContinuousCNNQFunction.__doc__


class ContinuousMLPQFunction(TFModule, q_functions.ContinuousQFunction):
    __doc__ = q_functions.ContinuousQFunction.__doc__


class DiscreteCNNQFunction(TFModule, q_functions.DiscreteCNNQFunction):
    __doc__ = q_functions.DiscreteCNNQFunction.__doc__


class DiscreteMLPQFunction(TFModule, q_functions.DiscreteQFunction):
    __doc__ = q_functions.DiscreteQFunction.__doc__
