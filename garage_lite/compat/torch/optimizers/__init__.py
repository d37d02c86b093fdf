"""The optimizers of garage's torch algorithms."""

from garage_lite.compat.torch.optimizers.conjugate_gradient_optimizer import (
    ConjugateGradientOptimizer,
)
from garage_lite.compat.torch.optimizers.optimizer_wrapper import OptimizerWrapper

__all__ = ["ConjugateGradientOptimizer", "OptimizerWrapper"]
