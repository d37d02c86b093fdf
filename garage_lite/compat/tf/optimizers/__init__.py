"""The optimizers of garage's TensorFlow algorithms. Here these classes only hold settings."""

from garage_lite.compat.tf.optimizers.conjugate_gradient_optimizer import (
    ConjugateGradientOptimizer,
    FiniteDifferenceHVP,
    PearlmutterHVP,
)
from garage_lite.compat.tf.optimizers.first_order_optimizer import FirstOrderOptimizer
from garage_lite.compat.tf.optimizers.lbfgs_optimizer import LBFGSOptimizer
from garage_lite.compat.tf.optimizers.penalty_lbfgs_optimizer import PenaltyLBFGSOptimizer

__all__ = [
    "ConjugateGradientOptimizer",
    "FiniteDifferenceHVP",
    "FirstOrderOptimizer",
    "LBFGSOptimizer",
    "PearlmutterHVP",
    "PenaltyLBFGSOptimizer",
]
