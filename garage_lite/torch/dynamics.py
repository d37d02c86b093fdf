"""Dynamics models as `torch.nn.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import dynamics
from garage_lite.torch.native import TorchModule

__all__ = ["MLPDynamicsEnsemble", "MLPDynamicsModel"]


class MLPDynamicsEnsemble(TorchModule, dynamics.MLPDynamicsEnsemble):
    __doc__ = dynamics.MLPDynamicsEnsemble.__doc__


class MLPDynamicsModel(TorchModule, dynamics.MLPDynamicsModel):
    __doc__ = dynamics.MLPDynamicsModel.__doc__
