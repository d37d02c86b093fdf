"""Plain torch modules with garage's arguments, to build your own networks from."""

from garage_lite.compat.torch.modules.cnn_module import CNNModule
from garage_lite.compat.torch.modules.discrete_cnn_module import DiscreteCNNModule
from garage_lite.compat.torch.modules.gaussian_mlp_module import (
    GaussianMLPIndependentStdModule,
    GaussianMLPModule,
    GaussianMLPTwoHeadedModule,
)
from garage_lite.compat.torch.modules.mlp_module import MLPModule
from garage_lite.compat.torch.modules.multi_headed_mlp_module import MultiHeadedMLPModule

__all__ = [
    "CNNModule",
    "DiscreteCNNModule",
    "GaussianMLPIndependentStdModule",
    "GaussianMLPModule",
    "GaussianMLPTwoHeadedModule",
    "MLPModule",
    "MultiHeadedMLPModule",
]
