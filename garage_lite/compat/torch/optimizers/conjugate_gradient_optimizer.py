"""The settings of a trust-region step."""

from collections.abc import Callable, Iterable
from typing import NoReturn

import torch

from garage_lite.algos.on_policy.solvers import NaturalStep
from garage_lite.compat._facade import Facade
from garage_lite.compat._on_policy import natural_step
from garage_lite.core import ConfigError
from garage_lite.core.settings import NonNegative, check


class ConjugateGradientOptimizer(Facade):
    """Asks an algorithm such as `TRPO` for a natural-gradient step with a line search.

    Args:
        max_constraint_value: The most that the mean KL divergence of a step may be.
        max_backtracks: How many step sizes the line search tries.
        hvp_reg_coeff: Added to the diagonal of the Fisher matrix.
        accept_violation: With `max_backtracks=1`, take the step whatever it leads to.
    """

    def __init__(
        self,
        params: Iterable[torch.Tensor],
        max_constraint_value: float,
        cg_iters: int = 10,
        max_backtracks: int = 15,
        backtrack_ratio: float = 0.8,
        hvp_reg_coeff: float = 1e-5,
        accept_violation: bool = False,
    ) -> None:
        del params  # The algorithm steps its policy, and checks that the wrapper names that.
        self.core = natural_step(
            self,
            limit=check("max_constraint_value", max_constraint_value, NonNegative),
            cg_iters=cg_iters,
            damping=check("hvp_reg_coeff", hvp_reg_coeff, NonNegative),
            backtrack_ratio=backtrack_ratio,
            max_backtracks=max_backtracks,
            accept_violation=accept_violation,
        )

    def to_core(self) -> NaturalStep:
        return self.core

    def step(self, f_loss: Callable[[], object], f_constraint: Callable[[], object]) -> NoReturn:
        del f_loss, f_constraint  # It refuses the call.
        raise ConfigError(
            "ConjugateGradientOptimizer only holds settings for the built-in algorithms. In your "
            "own, take the step with garage_lite.algos.TrustRegion(policy.to_core(), loss, kl)."
        )
