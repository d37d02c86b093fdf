"""Plain networks as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import modules
from garage_lite.tf.native import TFModule

__all__ = ["CNN", "MLP", "Scalar"]


class CNN(TFModule, modules.CNN):
    __doc__ = modules.CNN.__doc__


class MLP(TFModule, modules.MLP):
    __doc__ = modules.MLP.__doc__


class Scalar(TFModule, modules.Scalar):
    __doc__ = modules.Scalar.__doc__
