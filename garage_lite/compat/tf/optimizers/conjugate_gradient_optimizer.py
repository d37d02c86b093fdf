"""The settings of a trust-region step."""

from garage_lite.compat._refusals import refuse


class PearlmutterHVP:
    """Asks for exact Hessian-vector products, which every trust-region step here uses anyway."""

    def __init__(self, num_slices: int = 1) -> None:
        del num_slices  # Slices save memory, and do not change the product.


class FiniteDifferenceHVP:
    """In garage this estimates Hessian-vector products. Here they are exact."""

    def __init__(self, base_eps: float = 1e-8, symmetric: bool = True, num_slices: int = 1) -> None:
        del base_eps, symmetric, num_slices  # They tune an estimate of the exact product.


class ConjugateGradientOptimizer:
    """A natural-gradient step with a line search, within the algorithm's `max_kl_step`.

    Args:
        reg_coeff: Added to the diagonal of the Fisher matrix.
        max_backtracks: How many step sizes the line search tries.
        accept_violation: With `max_backtracks=1`, take the step even if it exceeds `max_kl_step`.
    """

    def __init__(
        self,
        cg_iters: int = 10,
        reg_coeff: float = 1e-5,
        subsample_factor: float = 1.0,
        backtrack_ratio: float = 0.8,
        max_backtracks: int = 15,
        accept_violation: bool = False,
        hvp_approach: PearlmutterHVP | FiniteDifferenceHVP | None = None,
        num_slices: int = 1,
    ) -> None:
        del subsample_factor, num_slices  # The Fisher matrix always uses the whole batch.
        if type(hvp_approach) not in (type(None), PearlmutterHVP, FiniteDifferenceHVP):
            advice = "Products with the Hessian are always exact: leave it out."
            refuse(self, "hvp_approach", hvp_approach, advice)
        self.cg_iters = cg_iters
        self.reg_coeff = reg_coeff
        self.backtrack_ratio = backtrack_ratio
        self.max_backtracks = max_backtracks
        self.accept_violation = accept_violation
