"""Plain networks as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import modules
from garage_lite.torch.native import TorchModule

__all__ = ["CNN", "MLP"]


class CNN(TorchModule, modules.CNN):
    __doc__ = modules.CNN.__doc__


class MLP(TorchModule, modules.MLP):
    __doc__ = modules.MLP.__doc__
