"""Plain networks in NumPy, for acting. Their logic is in `garage_lite.components`."""

from garage_lite.components import modules
from garage_lite.np.native import NumpyModule

__all__ = ["CNN", "MLP", "Scalar"]


class CNN(NumpyModule, modules.CNN):
    __doc__ = modules.CNN.__doc__


class MLP(NumpyModule, modules.MLP):
    __doc__ = modules.MLP.__doc__


class Scalar(NumpyModule, modules.Scalar):
    __doc__ = modules.Scalar.__doc__
