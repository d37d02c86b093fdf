"""Dynamics models in NumPy, for predicting. Their logic is in `garage_lite.components`."""

from garage_lite.components import dynamics
from garage_lite.np.native import NumpyModule

__all__ = ["MLPDynamicsEnsemble", "MLPDynamicsModel"]


class MLPDynamicsEnsemble(NumpyModule, dynamics.MLPDynamicsEnsemble):
    __doc__ = dynamics.MLPDynamicsEnsemble.__doc__


class MLPDynamicsModel(NumpyModule, dynamics.MLPDynamicsModel):
    __doc__ = dynamics.MLPDynamicsModel.__doc__
