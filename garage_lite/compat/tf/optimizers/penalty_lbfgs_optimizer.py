"""The settings of L-BFGS under a bound on the KL divergence."""

from garage_lite.compat._refusals import refuse
from garage_lite.core.settings import Count, check


class PenaltyLBFGSOptimizer:
    """L-BFGS on the loss plus a KL penalty. It searches for a penalty that keeps `max_kl_step`.

    Args:
        max_opt_itr: The most iterations for one penalty.
        max_penalty_itr: The most penalties that are tried.
    """

    def __init__(
        self,
        max_opt_itr: int = 20,
        initial_penalty: float = 1.0,
        min_penalty: float = 1e-2,
        max_penalty: float = 1e6,
        increase_penalty_factor: float = 2,
        decrease_penalty_factor: float = 0.5,
        max_penalty_itr: int = 10,
        adapt_penalty: bool = True,
    ) -> None:
        # The search needs none of these: it computes each penalty from the last KL divergence.
        del initial_penalty, min_penalty, max_penalty
        del increase_penalty_factor, decrease_penalty_factor
        if not adapt_penalty:
            advice = "The penalty always follows from max_kl_step: set that instead."
            refuse(self, "adapt_penalty", adapt_penalty, advice)
        self.max_opt_itr = check("max_opt_itr", max_opt_itr, Count)
        self.max_penalty_itr = check("max_penalty_itr", max_penalty_itr, Count)
