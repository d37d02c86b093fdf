"""Learned models of an env."""

from garage_lite.components.dynamics.model import (
    DynamicsModel,
    MLPDynamicsEnsemble,
    MLPDynamicsModel,
)

__all__ = ["DynamicsModel", "MLPDynamicsEnsemble", "MLPDynamicsModel"]
