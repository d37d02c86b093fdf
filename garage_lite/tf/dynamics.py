"""Dynamics models as `tf.Module`s. Their logic is in `garage_lite.components`."""

from garage_lite.components import dynamics
from garage_lite.tf.native import TFModule

__all__ = ["MLPDynamicsEnsemble", "MLPDynamicsModel"]


class MLPDynamicsEnsemble(TFModule, dynamics.MLPDynamicsEnsemble):
    __doc__ = dynamics.MLPDynamicsEnsemble.__doc__


class MLPDynamicsModel(TFModule, dynamics.MLPDynamicsModel):
    __doc__ = dynamics.MLPDynamicsModel.__doc__
