"""The settings of L-BFGS."""

from collections.abc import Callable

from garage_lite.compat._refusals import refuse
from garage_lite.core.settings import Count, check


class LBFGSOptimizer:
    """Up to `max_opt_itr` iterations of L-BFGS on the whole batch."""

    def __init__(
        self, max_opt_itr: int = 20, callback: Callable[..., object] | None = None
    ) -> None:
        if callback is not None:
            advice = "Nothing is called between iterations. The log has the loss before and after."
            refuse(self, "callback", callback, advice)
        self.max_opt_itr = check("max_opt_itr", max_opt_itr, Count)
