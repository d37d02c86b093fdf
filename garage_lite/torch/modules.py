"""Plain networks as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import modules
from garage_lite.torch.native import TorchModule

__all__ = ["CNN", "MLP", "Scalar"]


class CNN(TorchModule, modules.CNN):
    __doc__ = modules.CNN.__doc__


class MLP(TorchModule, modules.MLP):
    __doc__ = modules.MLP.__doc__


class Scalar(TorchModule, modules.Scalar):
    __doc__ = modules.Scalar.__doc__
