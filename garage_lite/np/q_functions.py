"""Q-functions in NumPy, for acting. Their logic is in `garage_lite.components`."""

from garage_lite.components import q_functions
from garage_lite.np.native import NumpyModule

__all__ = [
    "ContinuousCNNQFunction",
    "ContinuousMLPQFunction",
    "DiscreteCNNQFunction",
    "DiscreteMLPQFunction",
]


class ContinuousCNNQFunction(NumpyModule, q_functions.ContinuousCNNQFunction):
    __doc__ = q_functions.ContinuousCNNQFunction.__doc__


class ContinuousMLPQFunction(NumpyModule, q_functions.ContinuousQFunction):
    __doc__ = q_functions.ContinuousQFunction.__doc__


class DiscreteCNNQFunction(NumpyModule, q_functions.DiscreteCNNQFunction):
    __doc__ = q_functions.DiscreteCNNQFunction.__doc__


class DiscreteMLPQFunction(NumpyModule, q_functions.DiscreteQFunction):
    __doc__ = q_functions.DiscreteQFunction.__doc__
